#include "base/alloc.h"

#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Of the freed blocks that glibc keeps for each thread. */
#define CACHED_SIZE_STEP 16
#define CACHED_SIZE_MAX 1024
#define CACHED_OF_A_SIZE 7

void *xchecked(void *pointer)
{
	if (pointer)
		return pointer;
	fprintf(stderr, "%s: out of memory; raise the memory limit, or trace less\n",
		program_invocation_short_name);
	_exit(EXIT_FAILURE);
}

void *xmalloc(size_t size)
{
	return xchecked(malloc(MAX(size, 1)));
}

void *xcalloc(size_t count, size_t size)
{
	return xchecked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
	return xchecked(reallocarray(old, MAX(count, 1), MAX(size, 1)));
}

void *xmemdup(const void *data, size_t size)
{
	void *copy = xmalloc(size);

	return size ? memcpy(copy, data, size) : copy;
}

char *xstrdup(const char *text)
{
	return xchecked(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
	return xchecked(strndup(text, length));
}

char *xasprintf(const char *format, ...)
{
	va_list arguments;
	char *text;
	int length;

	va_start(arguments, format);
	length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return xchecked(length < 0 ? NULL : text);
}

/*
 * The cached blocks of a thread that lives long end up all over the heap, each on a page of its
 * own, and glibc has no call to let them go. New ones lie close together, and push them out.
 */
void heap_trim(void)
{
	for (size_t size = CACHED_SIZE_STEP; size <= CACHED_SIZE_MAX; size += CACHED_SIZE_STEP) {
		void *volatile blocks[2 * CACHED_OF_A_SIZE];

		for (size_t i = 0; i < ARRAY_SIZE(blocks); i++)
			blocks[i] = xmalloc(size);
		for (size_t i = ARRAY_SIZE(blocks); i--;)
			free(blocks[i]);
	}
	malloc_trim(0);
}
