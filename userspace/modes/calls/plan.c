#include "modes/calls/plan.h"

#include "bpf/abi/events_calls.h"

_Static_assert(CODE_MAX_ABOVE / sizeof(uint64_t) <= CALL_WORDS_ABOVE_MAX, "it must fit a cookie");

static bool takes_arguments(const struct function_table *table,
			    const struct traced_function *function)
{
	return table->host->options->args || function->preset;
}

static const struct entry_site *entry_of(const struct function_table *table,
					 const struct traced_function *function)
{
	const struct function_sites *sites = function->sites;
	const struct entry_site *site =
		takes_arguments(table, function) ? &sites->entry_with_args : &sites->entry;

	return function->plan && !value_plan_holds_at(function->plan, site) ? &sites->first_entry
									    : site;
}

/*
 * One exit also ends the calls that jumped to its function, so what any of them needs counts. A
 * USDT site may lie between an early exit and the return.
 */
bool plan_exits_early(const struct function_table *table, const struct traced_function *function)
{
	const struct capture_options *options = table->host->options;

	return function->sites->early_exits.count && !options->args && !options->stacks &&
	       !table->presets.count && !values_need_results(options) &&
	       !options->usdt_probes.count;
}

static struct exit_sites exits_of(const struct function_table *table,
				  const struct traced_function *function)
{
	return plan_exits_early(table, function) ? function->sites->early_exits
						 : function->sites->exits;
}

static bool is_clean(const struct traced_function *function)
{
	const struct call_preset *preset = function->preset;

	if (preset && preset->never_unwinds &&
	    preset->never_unwinds(function->chosen->symbol->name))
		return true;
	return code_is_clean(function->file->code, function->chosen->offset);
}

enum exit_method plan_method(const struct traced_function *function, const struct plan_terms *terms)
{
	bool clean = terms->trust != TRUST_NONE && is_clean(function);

	return exit_method(terms->rules, terms->trust, function->sites->flags, clean);
}

static void describe_exit(union call_site *site, struct function_table *table,
			  const struct traced_function *function, const struct exit_site *exit)
{
	static const uint8_t kinds[] = {
		[EXIT_RETURN] = CALL_EXIT_RETURN,
		[EXIT_JUMP] = CALL_EXIT_JUMP,
		[EXIT_CONDITIONAL] = CALL_EXIT_CONDITIONAL_JUMP,
		[EXIT_CONDITIONAL_RETURN] = CALL_EXIT_CONDITIONAL_RETURN,
	};

	site->exit = kinds[exit->kind];
	site->words_above = exit->above / sizeof(uint64_t);
	if (exit->from_frame)
		site->flags |= CALL_SITE_FROM_FRAME;
	if (!exit->emulated)
		site->flags |= CALL_SITE_STEPPED;
	site->condition = exit->condition;
	if (exit->target && function_probed_at(table, function->file, exit->target))
		site->flags |= CALL_SITE_TRACED;
}

/* An exit that is also the entry goes into `entry`, if that is given. */
static void add_exits(probe_list *probes, struct function_table *table,
		      const struct traced_function *function, struct exit_sites exits,
		      union call_site common, union call_site *entry)
{
	vec_foreach(exit, &exits) {
		union call_site site = common;

		if (exit->offset != entry_of(table, function)->offset) {
			describe_exit(&site, table, function, exit);
			vec_push(probes,
				 (struct probe){ .offset = exit->offset, .cookie = site.cookie });
		} else if (entry) {
			describe_exit(entry, table, function, exit);
		}
	}
}

static uint16_t entry_flags(const struct function_table *table,
			    const struct traced_function *function)
{
	const struct call_preset *preset = function->preset;
	uint16_t flags = CALL_SITE_ENTRY | function_plan_flags(function);

	if (function->sites->flags & FUNCTION_ENTRY_REPEATS)
		flags |= CALL_SITE_REPEATS;
	if (!entry_of(table, function)->emulated)
		flags |= CALL_SITE_STEPPED;
	if (takes_arguments(table, function))
		flags |= CALL_SITE_ARGUMENTS;
	if (preset && preset->wants_text && preset->wants_text(function->chosen->symbol->name))
		flags |= CALL_SITE_TEXT;
	return flags;
}

/* What all of a function's probes have in their cookies. */
static union call_site common_site(const struct traced_function *function,
				   const struct plan_terms *terms)
{
	union call_site site = { .function = function->number, .generation = terms->generation };

	if (function->sites->flags & FUNCTION_GO)
		site.flags = CALL_SITE_GO;
	else if (terms->roams)
		site.flags = CALL_SITE_ROAMS;
	if (function_is_removable(function))
		site.flags |= CALL_SITE_REMOVABLE;
	return site;
}

static void add_function(struct plan *plan, struct function_table *table, uint32_t number,
			 const struct plan_terms *terms)
{
	struct traced_function *function = function_get(table, number);
	enum exit_method method = plan_method(function, terms);
	const struct entry_site *site = entry_of(table, function);
	union call_site common = common_site(function, terms), entry = common;

	entry.flags |= entry_flags(table, function);

	switch (method) {
	case EXIT_BY_NOTHING:
		function_refuse(table, function, EXIT_BY_NOTHING_REASON);
		return;
	case EXIT_BY_SITES:
		add_exits(&plan->probes[ROLE_EXITS], table, function, exits_of(table, function),
			  common, &entry);
		break;
	case EXIT_BY_RETURN_PROBE:
		vec_push(&plan->probes[ROLE_RETURNS],
			 (struct probe){ .offset = site->offset, .cookie = common.cookie });
		entry.flags |= CALL_SITE_RETURN_PROBE;
		break;
	case EXIT_BY_GUARDED_PROBE:
		vec_push(&plan->probes[ROLE_GUARDS],
			 (struct probe){ .offset = site->offset, .cookie = terms->code_pages });
		entry.flags |= CALL_SITE_RETURN_PROBE;
		break;
	}
	vec_push(&plan->probes[ROLE_ENTRIES],
		 (struct probe){ .offset = site->offset, .cookie = entry.cookie });
}

static void add_instant(struct plan *plan, const struct traced_function *function,
			const struct plan_terms *terms)
{
	union call_site site = common_site(function, terms);

	site.flags |= CALL_SITE_ENTRY | function_plan_flags(function);
	vec_push(&plan->probes[ROLE_INSTANTS],
		 (struct probe){ .offset = function->chosen->offset, .cookie = site.cookie });
}

static int compare_probes(const void *a, const void *b)
{
	return COMPARE(((const struct probe *)a)->offset, ((const struct probe *)b)->offset);
}

/* Hand-written functions may share an exit. Calls end by position, so one probe serves them all. */
static void drop_repeats(probe_list *probes)
{
	size_t kept = 0;

	vec_sort(probes, compare_probes);
	vec_foreach(probe, probes)
		if (!kept || probes->items[kept - 1].offset != probe->offset)
			probes->items[kept++] = *probe;
	probes->count = kept;
}

void plan_return_sites(probe_list *probes, struct function_table *table,
		       const struct probed_file *file, const struct plan_terms *terms)
{
	vec_foreach(place, &((const struct traced_file *)file->data)->return_sites) {
		const struct traced_function *function = function_get(table, place->function);
		union call_site site;

		if (!function_is_probed(function))
			continue;
		site = common_site(function, terms);
		site.exit = CALL_EXIT_RETURN;
		site.flags |= CALL_SITE_AFTER_CALL | (place->emulated ? 0 : CALL_SITE_STEPPED);
		/* The terms are this file's, and say nothing of how another's functions end. */
		if (function->file != file || plan_method(function, terms) == EXIT_BY_SITES)
			vec_push(probes,
				 (struct probe){ .offset = place->offset, .cookie = site.cookie });
	}
	drop_repeats(probes);
}

void plan_make(struct plan *plan, struct function_table *table, const struct probed_file *file,
	       const struct plan_terms *terms)
{
	const struct traced_file *traced = file->data;

	for (uint32_t i = 0; i < file->functions.count; i++) {
		const struct traced_function *function = function_get(table, traced->first + i);

		if (function_is_probed(function) && function->kind == TRACED_INSTANT)
			add_instant(plan, function, terms);
		else if (function_is_probed(function))
			add_function(plan, table, traced->first + i, terms);
	}
	for (int role = 0; role < ROLE_COUNT; role++)
		drop_repeats(&plan->probes[role]);
	plan_return_sites(&plan->probes[ROLE_RETURN_SITES], table, file, terms);
}

void plan_clear(struct plan *plan)
{
	for (int role = 0; role < ROLE_COUNT; role++)
		vec_free(&plan->probes[role]);
}

void plan_standby(probe_list *probes, struct function_table *table, uint32_t number)
{
	const struct traced_function *function = function_get(table, number);

	add_exits(probes, table, function, function->sites->exits,
		  (union call_site){ .function = number, .flags = CALL_SITE_STANDBY }, NULL);
	drop_repeats(probes);
}
