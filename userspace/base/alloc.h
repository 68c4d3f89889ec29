/*
 * Allocation that cannot fail: out of memory, the process says so and exits. That is safe, since
 * probes die with it and a trace is valid up to its last chunk. A size that comes from untrusted
 * input must be checked against a stated limit before it gets here.
 */
#pragma once

#include "base/macros.h"

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

/* For what a library has allocated. */
NEVER_NULL void *xchecked(void *pointer);

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *old, size_t count, size_t size);
NEVER_NULL void *xmemdup(const void *data, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t length);
NEVER_NULL PRINTF_LIKE(1, 2) char *xasprintf(const char *format, ...);

/* Gives free pages back to the kernel, with those that the calling thread's cache would pin. */
void heap_trim(void);
