/* Choosing the functions of a file by --function and --exclude. */
#pragma once

#include "binary/code.h"
#include "options/capture_options.h"

struct chosen_function {
	uint64_t offset; /* of its first byte; no two of a file have the same */
	/*
	 * The name that was matched. For an IFUNC this is the resolver's symbol, which is then
	 * shared by one chosen function for each implementation that it can pick.
	 */
	const struct symbol *symbol;
	bool exact;	  /* named without a wildcard */
	const char *skip; /* why it is no function to probe, such as a cold part; or NULL */
};

typedef VEC(struct chosen_function) chosen_list;

struct selection;

/* With no patterns, all of the main executable. `unnamed`: wildcards match OBJECT+0xOFFSET too. */
struct selection *selection_new(const string_list *patterns, const string_list *excludes,
				bool unnamed);
void selection_free(struct selection *selection);
DEFINE_CLEANUP(struct selection *, selection_free)
