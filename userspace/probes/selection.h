/* Choosing the functions and USDT probes of a file by --function and --exclude. */
#pragma once

#include "binary/code/code.h"
#include "binary/values/usdt.h"
#include "options/capture_options.h"
#include "probes/pattern.h"

/* Or one site of a USDT probe. */
struct chosen_function {
	uint64_t offset; /* of its first byte; no two functions of a file have the same */
	/*
	 * The name that was matched. For an IFUNC this is the resolver's symbol, which is then
	 * shared by one chosen function for each implementation that it can pick.
	 */
	const struct symbol *symbol;
	bool exact;	    /* named without a wildcard */
	bool is_part;	    /* a cold part of a function, which is then also skipped */
	const char *skip;   /* why it is no function to probe, such as a cold part; or NULL */
	uint32_t usdt_site; /* 1 + its index in the file's notes; 0 for a function */
	uint64_t semaphore;
};

typedef VEC(struct chosen_function) chosen_list;

struct selection;

/* `unnamed`: wildcards match OBJECT+0xOFFSET too. */
struct selection *selection_new(const string_list *patterns, const string_list *excludes,
				bool unnamed);
void selection_free(struct selection *selection);
DEFINE_CLEANUP(struct selection *, selection_free)

/* Whether any pattern could choose from this file, which then has to be read. */
bool selection_concerns(const struct selection *selection, const char *path, bool is_executable);

/* The same for the patterns of one kind. */
bool selection_concerns_kind(const struct selection *selection, const char *path,
			     bool is_executable, bool is_usdt);

/* Whether any pattern matches one of these symbols: far cheaper to know than the code. */
bool selection_finds_any(const struct selection *selection, const char *path, bool is_executable,
			 const struct symbols *symbols);

/*
 * Appends the file's chosen functions, by offset, and notes which patterns have matched. An exact
 * name that an executable has matched is no longer looked for in libraries.
 */
void selection_choose(struct selection *selection, const char *path, bool is_executable,
		      struct code *code, chosen_list *chosen);

/* Likewise its USDT sites. */
void selection_choose_usdt(struct selection *selection, const char *path, bool is_executable,
			   const struct usdt_notes *notes, chosen_list *chosen);

/* The one that is at `offset`, or NULL. The list has the functions first, and then the sites. */
const struct chosen_function *chosen_find(const chosen_list *chosen, uint64_t offset, bool is_usdt);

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
