/*
 * The names that a JIT compiler gives its code in perf-PID.map: lines of "START SIZE NAME", the
 * numbers in hexadecimal. The text is untrusted, and comes in pieces as the file grows.
 */
#pragma once

#include "base/cleanup.h"

#include <stdbool.h>
#include <stdint.h>

#define JIT_MAP_MAX_NAME 1024		     /* a longer one is cut */
#define JIT_MAP_MAX_FUNCTION_SIZE (16 << 20) /* a larger one is ignored */
#define JIT_MAP_MAX_MEMORY (128 << 20)

struct jit_map;

struct jit_map *jit_map_new(void);
void jit_map_free(struct jit_map *map);
DEFINE_CLEANUP(struct jit_map *, jit_map_free)

/*
 * A line counts once its newline has come, and a malformed one is skipped. False past the limit of
 * memory: the map may then be out of date, and is of no more use.
 */
bool jit_map_append(struct jit_map *map, const char *text, size_t size);

/*
 * The name lives as long as the map; NULL if there is none. Memory is reused, so of the lines that
 * cover an address the last one holds.
 */
const char *jit_map_find(const struct jit_map *map, uint64_t address);
