/* Works out the probes that one file needs in one process, without attaching any. */
#pragma once

#include "modes/calls/exit_rules.h"
#include "modes/calls/functions.h"
#include "probes/prober.h"

/* In the order of attaching: no entry is seen before its exit can be. */
enum probe_role {
	ROLE_INSTANTS, /* at a place that has two probes, the one that came first runs last */
	ROLE_EXITS,
	ROLE_RETURN_SITES,
	ROLE_RETURNS,
	ROLE_GUARDS,
	ROLE_ENTRIES,
	ROLE_COUNT,
};

typedef VEC(struct probe) probe_list;

struct plan_terms {
	const struct exit_rules *rules;
	enum trust trust;
	bool roams;	     /* the process can switch stacks */
	uint64_t code_pages; /* of the process, when it was found harmless */
	uint8_t generation;
};

struct plan {
	probe_list probes[ROLE_COUNT];
};

/* Also notes the functions that cannot be timed on these terms. */
void plan_make(struct plan *plan, struct function_table *table, const struct probed_file *file,
	       const struct plan_terms *terms);
void plan_clear(struct plan *plan);

/* Only the probes of ROLE_RETURN_SITES, which can be replaced without the others. */
void plan_return_sites(probe_list *probes, struct function_table *table,
		       const struct probed_file *file, const struct plan_terms *terms);

enum exit_method plan_method(const struct traced_function *function,
			     const struct plan_terms *terms);

/* Whether its own exits, if they are probed, are the early ones. */
bool plan_exits_early(const struct function_table *table, const struct traced_function *function);

/* Adds probes on the function's exits that end only those calls which are marked for them. */
void plan_standby(probe_list *probes, struct function_table *table, uint32_t number);
