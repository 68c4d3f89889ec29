/*
 * A stack as a person would tell it: the program's own named functions, and the one function of a
 * library that they have called, as in "main > save > fsync". Sites form a tree, and stacks that
 * differ only in their lines, or in the insides of the kernel and the C library, share one.
 */
#pragma once

#include "analysis/function_roles.h"
#include "analysis/source.h"
#include "base/intern.h"

#define SITE_NO_TASK UINT32_MAX

/* Site 0 is the empty stack. A site's id is higher than its parent's. */
struct site {
	uint32_t parent;
	uint32_t name; /* for site_name() */
	uint32_t depth;
	uint32_t is_library;
};

/* Set `source`, and leave the rest zero. */
struct sites {
	struct source *source;
	struct intern nodes, names;
	VEC(struct site_of_stack) by_stack;
	id_list traits; /* by function */
};

void sites_clear(struct sites *sites);

uint32_t site_of(struct sites *sites, uint32_t stack);

/* Those of the functions at its inner end. ROLE_NEEDS_GIL is left only in a wait for that. */
uint32_t site_roles(struct sites *sites, uint32_t stack);

/*
 * Under an event loop, the name of the program's outermost function, by which one task is told from
 * another; SITE_NO_TASK if there is none. 0 outside an event loop.
 */
uint32_t site_task(struct sites *sites, uint32_t stack);

const struct site *site_get(const struct sites *sites, uint32_t id);
const char *site_name(const struct sites *sites, uint32_t name);

/* Whether any frame of the stack has that name, hidden or not. */
bool stack_has_function(const struct trace_reader *reader, uint32_t stack, const char *name);
