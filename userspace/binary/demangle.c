#include "binary/demangle.h"

#include "base/text.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <stdio.h>

/* libiberty takes about 100 bytes of stack for each byte of a symbol, and recurses on top. */
#define MAX_SYMBOL 1024
#define MAX_NAME (16 << 10)

struct output {
	char text[MAX_NAME];
	size_t length;
	jmp_buf too_long;
};

typedef int demangler(const char *symbol, int options, demangle_callbackref append, void *context);

/*
 * Back references let a short symbol stand for a name of any length. The callback interface
 * allocates nothing for C++, so that it can be left by a jump.
 */
static void append(const char *text, size_t length, void *context)
{
	struct output *output = context;

	if (length >= MAX_NAME - output->length)
		longjmp(output->too_long, 1);
	memcpy(output->text + output->length, text, length);
	output->length += length;
}

static bool run(demangler *demangle_with, const char *symbol, struct output *output)
{
	output->length = 0;
	if (setjmp(output->too_long))
		return false;
	return demangle_with(symbol, DMGL_PARAMS | DMGL_ANSI, append, output);
}

char *demangle(const char *symbol)
{
	struct output output;
	char bare[MAX_SYMBOL + 1], *name;
	size_t length = strcspn(symbol, "@");

	if ((!text_after(symbol, "_Z") && !text_after(symbol, "_R")) || length > MAX_SYMBOL)
		return NULL;
	*(char *)mempcpy(bare, symbol, length) = '\0';
	/* Rust's older names are valid C++ too, so Rust goes first. It leaves their hashes out. */
	if (!run(rust_demangle_callback, bare, &output) &&
	    !run(cplus_demangle_v3_callback, bare, &output))
		return NULL;
	/* base/alloc.h cannot be included: libiberty declares functions of the same names. */
	if (asprintf(&name, "%.*s%s", (int)output.length, output.text, symbol + length) < 0)
		return NULL;
	return name;
}
