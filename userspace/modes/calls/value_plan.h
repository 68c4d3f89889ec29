/* What one probe is to read for --arg and --args, and which spans it starts and ends. */
#pragma once

#include "binary/values/signature.h"
#include "binary/values/usdt.h"
#include "bpf/abi/events_calls.h"
#include "options/table.h"
#include "probes/pattern.h"

#define SPAN_KEY_NAME "key"

struct planned_value {
	char name[EXPRESSION_MAX_NAME + 1];
	struct value_recipe recipe;
	struct value_spec spec;
	bool is_implicit; /* no --arg has asked for it, so a span does not take it */
};

/* Does not change once it is made. */
struct value_plan {
	VEC(struct planned_value) values;
	struct call_plan kernel;
	bool has_parameters; /* for --args */
	bool is_silent;	     /* a USDT probe that is chosen only as an end of a span */
};

/* A function, a USDT site or a system call. */
struct plan_subject {
	enum traced_kind kind;
	const char *path; /* of its file */
	struct spellings *name;
	const struct function_sites *sites; /* of a function */
	struct signature *signature;	    /* NULL without DWARF */
	const struct usdt_site *usdt;
};

/* What became of each --arg and --span, over some probes. A zeroed one is empty. */
struct plan_findings {
	struct value_findings {
		size_t fits, misfits;
		char *first_misfit; /* why it does not fit */
	} values[OPTION_MAX_VALUES];
	/* A bit for each span. */
	uint16_t starts, ends, keyed_starts, keyed_ends;
};

/* Adds `more` to `all`, and leaves it empty. */
void plan_findings_merge(struct plan_findings *all, struct plan_findings *more);
void plan_findings_clear(struct plan_findings *findings);

/* Whether its DWARF could be of use. */
bool value_plan_wants_signature(const struct capture_options *options,
				const struct plan_subject *subject);

/* NULL if the probe has nothing to do with values or spans. For any thread. */
struct value_plan *value_plan_make(const struct capture_options *options,
				   const struct plan_subject *subject,
				   struct plan_findings *findings);
void value_plan_free(struct value_plan *plan);

/* Whether all that it reads at the entry is still as the caller gave it at that site. */
bool value_plan_holds_at(const struct value_plan *plan, const struct entry_site *site);

/* Whether any --arg reads a result, which is in its register only as a function returns. */
bool values_need_results(const struct capture_options *options);

/* By the rules of --function, whatever its kind. */
bool plan_subject_matches(const struct plan_subject *subject, const char *text);
