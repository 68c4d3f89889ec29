/*
 * One process's /tmp/perf-PID.map, as the process itself sees it, read by a loader as it grows.
 * Counted, and for any thread.
 */
#pragma once

#include "objects/file_cache.h"
#include "objects/jit_map.h"
#include "target/process.h"

#define JIT_FILE_MAX_SIZE (1 << 30)

struct jit_file;

/* A file that was last written before `since_ns` is a leftover. `files` is borrowed. */
struct jit_file *jit_file_new(struct file_cache *files, struct process *process, uint64_t since_ns);
struct jit_file *jit_file_ref(struct jit_file *file);
void jit_file_unref(struct jit_file *file);

/* Without a home, one is sought at each reading for as long as the process lives. */
void jit_file_set_home(struct jit_file *file, struct jit_home *home);

/*
 * Whether all that was written up to `time_ns` has been read, or never will be. If not, it is being
 * read, and the owner of the files hears when that has ended.
 */
bool jit_file_catch_up(struct jit_file *file, uint64_t time_ns);

/* Whether one has been found, and is of use. */
bool jit_file_exists(struct jit_file *file);

/* For the caller to free; NULL if nothing names the address. */
char *jit_file_find(struct jit_file *file, uint64_t address);
