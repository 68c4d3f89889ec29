/*
 * libiberty does the work, but trusts its input: back references and counts let a short symbol
 * stand for any amount of text, or of work that prints nothing. All three are bounded here.
 */
#include "binary/symbols/demangle.h"

#include "base/cleanup.h"
#include "base/text.h"

#include <ctype.h>
#include <libiberty/demangle.h>
#include <malloc.h>
#include <setjmp.h>

/* libiberty itself refuses C++ of more than 1 KiB, for which it would need too much stack. */
#define MAX_SYMBOL 4096
#define MAX_NAME (16 << 10)
#define MAX_COMPONENTS (16 << 10)
#define OPTIONS (DMGL_PARAMS | DMGL_ANSI)
/* Base-62 digits in a count of lifetimes that no real symbol has. */
#define ABSURD_DIGITS 3

struct output {
	char text[MAX_NAME];
	size_t length;
	jmp_buf too_long;
};

struct tree_walk {
	uintptr_t start;
	size_t size;
	int budget;
};

typedef int demangler(const char *symbol, int options, demangle_callbackref append, void *context);

/* The callback interface keeps its state on the stack, so it can be left by a jump. */
static void append(const char *text, size_t length, void *context)
{
	struct output *output = context;

	/* An empty Rust identifier comes as NULL. */
	if (!length)
		return;
	if (length >= MAX_NAME - output->length)
		longjmp(output->too_long, 1);
	memcpy(output->text + output->length, text, length);
	output->length += length;
	output->text[output->length] = '\0';
}

static bool run(demangler *demangle_with, const char *symbol, struct output *output)
{
	output->length = 0;
	if (setjmp(output->too_long))
		return false;
	return demangle_with(symbol, OPTIONS, append, output) && output->length;
}

/* What a component holds depends on its type, but only its children point into the tree. */
static void count_components(struct tree_walk *walk, const struct demangle_component *component)
{
	uintptr_t at = (uintptr_t)component - walk->start;

	if (at >= walk->size || walk->size - at < sizeof(*component) || at % sizeof(*component) ||
	    --walk->budget < 0)
		return;
	switch (component->type) {
	case DEMANGLE_COMPONENT_BUILTIN_TYPE:
	case DEMANGLE_COMPONENT_CHARACTER:
	case DEMANGLE_COMPONENT_FUNCTION_PARAM:
	case DEMANGLE_COMPONENT_NUMBER:
	case DEMANGLE_COMPONENT_OPERATOR:
	case DEMANGLE_COMPONENT_TEMPLATE_PARAM:
	case DEMANGLE_COMPONENT_UNNAMED_TYPE:
		return;
	default:
		count_components(walk, component->u.s_binary.left);
		count_components(walk, component->u.s_binary.right);
	}
}

/* Before it prints a pack expansion, libiberty searches the whole of it, repeats and all. */
static bool packs_are_small(const char *symbol)
{
	AUTO_FREE void *memory = NULL;
	struct demangle_component *tree;
	struct tree_walk walk;

	if (!strstr(symbol, "Dp") && !strstr(symbol, "sp") && !strstr(symbol, "sZ"))
		return true;
	if (strlen(symbol) > DEMANGLE_RECURSION_LIMIT / 2 ||
	    !(tree = cplus_demangle_v3_components(symbol, OPTIONS, &memory)))
		return false;
	walk = (struct tree_walk){ (uintptr_t)memory, malloc_usable_size(memory), MAX_COMPONENTS };
	count_components(&walk, tree);
	return walk.budget >= 0;
}

static bool demangle_cxx(const char *symbol, struct output *output)
{
	return packs_are_small(symbol) && run(cplus_demangle_v3_callback, symbol, output);
}

/* "FG" or "DG", and a large number. */
static bool may_bind_many_lifetimes(const char *text)
{
	size_t digits = 0;

	if ((text[0] != 'F' && text[0] != 'D') || text[1] != 'G')
		return false;
	while (isalnum((unsigned char)text[2 + digits]))
		digits++;
	return digits >= ABSURD_DIGITS && text[2 + digits] == '_';
}

/*
 * libiberty counts through the lifetimes of a binder even where it prints nothing. What looks like
 * a huge one gets a digit for its G: it is then no binder, and in a crate's hash it does not show.
 * If it does show, it was part of an identifier, and the symbol is left mangled.
 */
static bool demangle_rust_v0(char *symbol, struct output *output)
{
	bool spoiled = false;

	for (char *at = symbol; *at; at++) {
		if (may_bind_many_lifetimes(at)) {
			at[1] = '0';
			spoiled = true;
		}
	}
	return run(rust_demangle_callback, symbol, output) &&
	       !(spoiled && (strstr(output->text, "F0") || strstr(output->text, "D0")));
}

char *demangle(const char *symbol)
{
	struct output output;
	char bare[MAX_SYMBOL + 1], *name;
	size_t length = strcspn(symbol, "@");
	bool is_v0 = text_after(symbol, "_R");

	if ((!is_v0 && !text_after(symbol, "_Z")) || length > MAX_SYMBOL)
		return NULL;
	*(char *)mempcpy(bare, symbol, length) = '\0';
	/* Rust's older names are valid C++ too, so Rust goes first. It leaves their hashes out. */
	if (is_v0 ? !demangle_rust_v0(bare, &output)
		  : !run(rust_demangle_callback, bare, &output) && !demangle_cxx(bare, &output))
		return NULL;
	/* base/alloc.h cannot be included: libiberty declares functions of the same names. */
	return asprintf(&name, "%s%s", output.text, symbol + length) < 0 ? NULL : name;
}
