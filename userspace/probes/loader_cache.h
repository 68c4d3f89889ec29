/* /etc/ld.so.cache, which is untrusted: it is the target's. */
#pragma once

#include <stddef.h>

#define LOADER_CACHE_MAX_SIZE (16 << 20)

/* Visits this machine's libraries, the preferred first. `data` is followed by a NUL. */
void loader_cache_visit(const char *data, size_t size,
			void (*visit)(void *context, const char *name, const char *path),
			void *context);
