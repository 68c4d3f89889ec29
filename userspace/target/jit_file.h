/* One process's /tmp/perf-PID.map, as the process itself sees it, read as it grows. */
#pragma once

#include "base/credentials.h"
#include "base/error.h"
#include "objects/jit_map.h"
#include "target/process.h"

#define JIT_FILE_MAX_SIZE (1 << 30)

struct jit_file;

/*
 * With a `home` of NULL, it is sought for as long as the process lives. A file that was last
 * written before `since_ns` is a leftover. `notifier` is borrowed.
 */
struct jit_file *jit_file_new(struct process *process, struct jit_home *home, uint64_t since_ns,
			      const struct credentials *client, const struct notifier *notifier);
void jit_file_free(struct jit_file *file);

/* Holds all that was written up to `time_ns`, until the next call. NULL if there is no such map. */
const struct jit_map *jit_file_map(struct jit_file *file, uint64_t time_ns);
