#include "modes/calls/functions.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "binary/symbols/demangle.h"
#include "options/probe_kind.h"

#include <bpf/bpf.h>
#include <inttypes.h>

#define TOO_SHORT "too short to reach the threshold; name it exactly, or use --threshold 0"

struct fileless_function {
	struct symbol symbol;
	struct chosen_function chosen;
	struct value_plan *plan;
};

/* A USDT site is an entry and nothing else. */
static const struct function_sites instant_sites;

static const struct call_preset *find_preset(const char *name)
{
	for (const struct call_preset *const *preset = call_presets; *preset; preset++)
		if (streq((*preset)->name, name))
			return *preset;
	return NULL;
}

int function_table_expand(struct function_table *table, string_list *patterns, struct error *error)
{
	vec_foreach(pattern, &table->host->options->functions) {
		const struct call_preset *preset = find_preset(*pattern);

		if (!preset && **pattern == '@')
			return error_set(
				error, EINVAL,
				"there is no preset %s; `tracectl record --help` lists them",
				*pattern);
		if (!preset) {
			vec_push(patterns, *pattern);
			continue;
		}
		vec_push(&table->presets, preset);
		for (const char *const *own = preset->patterns; *own; own++)
			vec_push(patterns, (char *)*own);
	}
	vec_foreach(pattern, &table->host->options->usdt_probes)
		vec_push(patterns, *pattern);
	vec_foreach(span, &table->host->options->spans) {
		if (probe_kind_of(span->start) != PROBE_SYSCALL)
			vec_push(patterns, span->start);
		if (probe_kind_of(span->end) != PROBE_SYSCALL)
			vec_push(patterns, span->end);
	}
	return 0;
}

void function_table_clear(struct function_table *table)
{
	function_foreach(function, table)
		call_sum_clear(&function->sum);
	for (size_t i = 0; i < ARRAY_SIZE(table->blocks); i++)
		free(table->blocks[i]);
	vec_foreach(fileless, &table->fileless) {
		free((char *)(*fileless)->symbol.name);
		value_plan_free((*fileless)->plan);
		free(*fileless);
	}
	vec_free(&table->fileless);
	plan_findings_clear(&table->plan_check.findings);
	vec_free(&table->files);
	vec_free(&table->presets);
}

void function_table_free_file(struct probed_file *file)
{
	struct traced_file *traced = file->data;

	uretprobe_lock_leave(&traced->uretprobe_lock);
	vec_free(&traced->return_sites);
	file_plans_clear(&traced->plans);
	free(traced);
}

bool function_table_never_fits(const struct probed_file *file)
{
	return file->functions.count >= CALL_FUNCTIONS_MAX;
}

void function_table_read_file(const struct function_table *table, struct probed_file *file,
			      bool return_probes)
{
	struct traced_file *traced = file->data = xcalloc(1, sizeof(*traced));
	AUTO_VEC VEC(uint64_t) offsets = { 0 };

	traced->file = file;
	if (function_table_never_fits(file))
		return;
	vec_foreach(chosen, &file->functions)
		if (!chosen->skip && !chosen->usdt_site)
			vec_push(&offsets, chosen->offset);
	code_decode_ahead(file->code, offsets.items, offsets.count);
	/* The code keeps both answers, which may take decoding many more functions. */
	vec_foreach(offset, &offsets)
		code_sites(file->code, *offset);
	vec_foreach(offset, &offsets)
		if (return_probes && !code_sites(file->code, *offset)->skip)
			code_is_clean(file->code, *offset);
	file_plans_make(&traced->plans, table->host->options, file);
}

bool function_table_needs_results(const struct function_table *table,
				  const struct probed_file *file)
{
	vec_foreach(preset, &table->presets)
		vec_foreach(chosen, &file->functions)
			if ((*preset)->never_unwinds && chosen->symbol->name &&
			    (*preset)->covers(file->path, chosen->symbol->name))
				return true;
	return false;
}

/* False if the kernel has no room for it. */
static bool install_plan(const struct function_table *table, const struct traced_function *function)
{
	const struct value_plan *plan = function->plan;

	for (uint32_t i = 0; plan && i < plan->values.count; i++)
		if (bpf_map_update_elem(table->specs_fd,
					&(uint32_t){ CALL_SPEC_KEY(function->number, i) },
					&plan->values.items[i].spec, BPF_ANY) < 0)
			return false;
	return !plan ||
	       bpf_map_update_elem(table->plans_fd, &function->number, &plan->kernel, BPF_ANY) == 0;
}

uint16_t function_plan_flags(const struct traced_function *function)
{
	const struct value_plan *plan = function->plan;

	if (!plan)
		return 0;
	return CALL_SITE_PLANNED | (plan->kernel.ends ? CALL_SITE_ENDS_SPAN : 0) |
	       (plan->is_silent ? CALL_SITE_SILENT : 0);
}

/* Sets the function's sites, or returns why it is skipped. */
static const char *examine(struct function_table *table, struct traced_function *function)
{
	const struct chosen_function *chosen = function->chosen;
	const struct function_sites *sites;

	if (chosen->skip)
		return chosen->skip;
	sites = chosen->usdt_site ? &instant_sites
				  : code_sites(function->file->code, chosen->offset);
	if (sites->skip)
		return sites->skip;
	vec_foreach(preset, &table->presets)
		if (chosen->symbol->name && !chosen->usdt_site &&
		    (*preset)->covers(function->file->path, chosen->symbol->name))
			function->preset = *preset;
	if (sites->flags & FUNCTION_STRAIGHT_LEAF && !chosen->exact && !function->preset &&
	    table->host->options->threshold_ns)
		return TOO_SHORT;
	if (!install_plan(table, function))
		return "too many functions have values; choose fewer, or narrow --arg with @GLOB";
	function->sites = sites;
	return NULL;
}

/* The caller counts it once it is complete. */
static struct traced_function *begin_function(struct function_table *table,
					      struct probed_file *file,
					      const struct chosen_function *chosen)
{
	struct traced_function **block = &table->blocks[table->count / FUNCTIONS_PER_BLOCK];
	struct traced_function *function;

	if (!*block)
		*block = xcalloc(FUNCTIONS_PER_BLOCK, sizeof(**block));
	function = *block + table->count % FUNCTIONS_PER_BLOCK;
	*function = (struct traced_function){ .number = table->count + 1,
					      .file = file,
					      .chosen = chosen };
	return function;
}

struct traced_function *function_table_add_fileless(struct function_table *table,
						    enum traced_kind kind, const char *name,
						    bool exact)
{
	static struct probed_file no_file = { .path = "" };
	struct fileless_function *own = xcalloc(1, sizeof(*own));
	struct traced_function *function = begin_function(table, &no_file, &own->chosen);
	CLEANUP(spellings_clear) struct spellings spellings = { .symbol = name };

	own->symbol.name = xstrdup(name);
	own->chosen = (struct chosen_function){ .symbol = &own->symbol, .exact = exact };
	if (kind != TRACED_SPAN)
		own->plan =
			value_plan_make(table->host->options,
					&(struct plan_subject){ .kind = kind, .name = &spellings },
					&table->plan_check.findings);
	vec_push(&table->fileless, own);
	function->kind = kind;
	function->plan = own->plan;
	function->is_timed = true;
	table->count++;
	table->probed++;
	if (!install_plan(table, function))
		notify(table->host->notifier, "the kernel has no room for the values of %s", name);
	return function;
}

static void add_function(struct function_table *table, struct probed_file *file, size_t index)
{
	const struct file_plans *plans = &((const struct traced_file *)file->data)->plans;
	struct traced_function *function =
		begin_function(table, file, &file->functions.items[index]);
	const char *reason;

	function->kind = function->chosen->usdt_site ? TRACED_INSTANT : TRACED_FUNCTION;
	function->plan = plans->plans.count ? plans->plans.items[index] : NULL;
	reason = examine(table, function);
	function->is_timed = !reason;
	table->count++;
	table->probed += !reason;
	table->first_reason = table->first_reason ?: reason;
	if (reason)
		function_refuse(table, function, reason);
}

int function_table_add_file(struct function_table *table, struct probed_file *file,
			    struct error *error)
{
	struct traced_file *traced = file->data;

	if (table->count + file->functions.count >= CALL_FUNCTIONS_MAX)
		return error_set(
			error, E2BIG,
			"cannot trace %s: a capture takes at most %s functions; choose fewer",
			file->path, count_text(CALL_FUNCTIONS_MAX - 1).text);
	traced->first = table->count + 1;
	vec_push(&table->files, traced);

	for (size_t i = 0; i < file->functions.count; i++)
		add_function(table, file, i);
	plan_findings_merge(&table->plan_check.findings, &traced->plans.findings);
	return 0;
}

void function_table_release_file(struct probed_file *file)
{
	struct traced_file *traced = file->data;

	uretprobe_lock_leave(&traced->uretprobe_lock);
	traced->was_trusted = false;
}

void function_table_reopen_file(struct function_table *table, struct probed_file *file)
{
	const struct traced_file *traced = file->data;

	for (uint32_t i = 0; i < file->functions.count; i++) {
		struct traced_function *function = function_get(table, traced->first + i);

		if (function->sites && function->kind == TRACED_FUNCTION)
			function->sites = code_sites(file->code, function->chosen->offset);
	}
}

struct traced_function *function_probed_at(struct function_table *table,
					   const struct probed_file *file, uint64_t offset)
{
	const struct traced_file *traced = file->data;
	const struct chosen_function *chosen = chosen_find(&file->functions, offset, false);
	struct traced_function *function;

	if (!chosen)
		return NULL;
	function = function_get(table, traced->first + (chosen - file->functions.items));
	return function_is_probed(function) && !function->refused ? function : NULL;
}

static uint32_t define_fileless(struct trace_writer *writer, const struct traced_function *function)
{
	struct trace_object object = { .path = "[kernel]", .kind = TRACE_OBJECT_KERNEL };

	if (function->kind == TRACED_SPAN)
		object = (struct trace_object){ .path = "[span]" };
	return trace_define_function(
		writer, &(struct trace_function){ .name = function->chosen->symbol->name,
						  .object = trace_define_object(writer, &object) });
}

uint32_t function_trace_id(struct function_table *table, struct traced_function *function)
{
	uint64_t generation = trace_writer_generation(table->host->writer);

	if (function->generation != generation) {
		function->generation = generation;
		function->trace_id =
			function->file->data
				? probe_tracker_function_id(table->tracker, function->file,
							    function->chosen)
				: define_fileless(table->host->writer, function);
	}
	return function->trace_id;
}

char *function_name(const struct traced_function *function)
{
	const char *symbol = function->chosen->symbol->name;

	if (!symbol)
		return xasprintf("%s+0x%" PRIx64, path_base(function->file->path),
				 function->chosen->offset);
	return demangle(symbol) ?: xstrdup(symbol);
}

void function_write_note(struct function_table *table, struct traced_function *function,
			 struct trace_probe_note note, uint64_t time_ns, enum trace_keep keep)
{
	struct trace_event event = { .kind = TRACE_PROBE_NOTE,
				     .time_ns = time_ns,
				     .probe_note = note };

	event.probe_note.function = function_trace_id(table, function);
	trace_write(table->host->writer, &event, keep);
}

struct posted_note {
	struct function_table *table;
	struct traced_function *function;
	enum trace_probe_what what;
	uint64_t time_ns;
	char reason[];
};

static void write_posted_note(void *context)
{
	AUTO_FREE struct posted_note *note = context;

	function_write_note(note->table, note->function,
			    (struct trace_probe_note){ .what = note->what, .reason = note->reason },
			    note->time_ns, TRACE_PINNED);
}

void function_note(struct function_table *table, struct traced_function *function,
		   enum trace_probe_what what, const char *reason, uint64_t time_ns)
{
	size_t size = strlen(reason) + 1;
	struct posted_note *note = xmalloc(sizeof(*note) + size);

	*note = (struct posted_note){ table, function, what, time_ns };
	memcpy(note->reason, reason, size);
	mode_post(table->host, write_posted_note, note);
}

/* A wrapper may jump to its namesake in another file, and a constructor to another of its kind. */
static char *jump_advice(const struct traced_function *function)
{
	AUTO_FREE char *own = function_name(function);
	AUTO_FREE char *first = NULL;
	bool others = false;

	if (function->sites->flags & FUNCTION_JUMPS_IN_CIRCLE)
		return xstrdup("its caller");
	vec_foreach(exit, &function->sites->exits) {
		AUTO_FREE char *name =
			exit->name ? demangle(exit->name) ?: xstrdup(exit->name) : NULL;

		if (exit->kind == EXIT_RETURN || (name && streq(name, own)))
			continue;
		if (name && !first)
			first = TAKE(name);
		else
			others |= !name || !streq(name, first);
	}
	if (!first)
		return xstrdup(others ? "its caller, or the function that it jumps to"
				      : "its caller");
	return xasprintf("its caller, or %s%s", first,
			 others ? " and the others that it jumps to" : "");
}

void function_explain_jumps(struct function_table *table, struct traced_function *function)
{
	AUTO_FREE char *advice = NULL;

	if (function->kind != TRACED_FUNCTION || function->jumps_explained ||
	    !probed_file_has_code(function->file) || !function->sites)
		return;
	function->jumps_explained = true;
	advice = jump_advice(function);
	function_write_note(
		table, function,
		(struct trace_probe_note){ .what = TRACE_PROBE_JUMPED, .reason = advice },
		clock_now(), TRACE_PINNED);
}

void function_refuse(struct function_table *table, struct traced_function *function,
		     const char *reason)
{
	if (function->refused)
		return;
	function->refused = true;
	function_note(table, function, TRACE_PROBE_SKIPPED, reason, clock_now());
	if (function->chosen->exact) {
		AUTO_FREE char *name = function_name(function);

		notify(table->host->notifier, "cannot trace %s: %s", name, reason);
	}
}
