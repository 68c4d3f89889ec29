/* Choosing the functions of a file by --function and --exclude. */
#pragma once

#include "binary/code/code.h"
#include "options/capture_options.h"
#include "probes/pattern.h"

struct chosen_function {
	uint64_t offset; /* of its first byte; no two of a file have the same */
	/*
	 * The name that was matched. For an IFUNC this is the resolver's symbol, which is then
	 * shared by one chosen function for each implementation that it can pick.
	 */
	const struct symbol *symbol;
	bool exact;	  /* named without a wildcard */
	bool is_part;	  /* a cold part of a function, which is then also skipped */
	const char *skip; /* why it is no function to probe, such as a cold part; or NULL */
};

typedef VEC(struct chosen_function) chosen_list;

struct selection;

/* With no patterns, all of the main executable. `unnamed`: wildcards match OBJECT+0xOFFSET too. */
struct selection *selection_new(const string_list *patterns, const string_list *excludes,
				bool unnamed);
void selection_free(struct selection *selection);
DEFINE_CLEANUP(struct selection *, selection_free)

/* Whether any pattern could choose from this file, which then has to be read. */
bool selection_concerns(const struct selection *selection, const char *path, bool is_executable);

/* Whether any pattern matches one of these symbols: far cheaper to know than the code. */
bool selection_finds_any(const struct selection *selection, const char *path, bool is_executable,
			 const struct symbols *symbols);

/*
 * Appends the file's chosen functions, by offset, and notes which patterns have matched. An exact
 * name that an executable has matched is no longer looked for in libraries.
 */
void selection_choose(struct selection *selection, const char *path, bool is_executable,
		      struct code *code, chosen_list *chosen);

struct selection_pattern {
	struct pattern pattern;
	bool matched;			    /* a function, even one that is excluded or skipped */
	_Atomic bool matched_in_executable; /* selection_concerns() is for any thread */
	bool chose;			    /* a function that is not excluded */
};

/* Those of --function. */
const struct selection_pattern *selection_patterns(const struct selection *selection,
						   size_t *count);

/* Whether the pattern is looked for in this file. */
bool selection_pattern_concerns(const struct selection_pattern *pattern, const char *path,
				bool is_executable);
