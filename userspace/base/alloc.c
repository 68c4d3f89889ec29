#include "base/alloc.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
