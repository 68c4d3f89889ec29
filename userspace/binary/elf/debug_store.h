/*
 * Files by build id, for naming a trace after its capture: from folders that the user gives, and
 * from debuginfod if DEBUGINFOD_URLS is set.
 */
#pragma once

#include "binary/elf/binary.h"

#define DEBUG_STORE_MAX_FILES 1000000

struct debug_store;

/* Looks at every file under the folders. `notifier` is borrowed. */
int debug_store_new(const char *const *dirs, size_t dir_count, const struct notifier *notifier,
		    struct debug_store **out, struct error *error);
void debug_store_free(struct debug_store *store);
DEFINE_CLEANUP(struct debug_store *, debug_store_free)

/*
 * The binary of that build, which may still be at `path`, or else its debug file alone. NULL if
 * there is neither. It borrows the store and `path`.
 */
struct binary *debug_store_open(struct debug_store *store, const char *build_id, const char *path);
