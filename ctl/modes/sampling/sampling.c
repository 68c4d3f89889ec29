/* The report of sampling mode: hot functions, and where threads waited and for whom. */
#include "analysis/identity.h"
#include "analysis/sampling/profile.h"
#include "ctl/modes/sampling/locks.h"
#include "ctl/modes/sampling/waits.h"
#include "ctl/views/report.h"

#define STATE_COUNT (TRACE_RUNNABLE + 1)
#define WAKER_ROWS 5

struct waker {
	uint32_t thread;
	uint64_t samples;
};

typedef VEC(struct waker) waker_list;

static void count_states(const struct profile *profile, uint64_t samples[STATE_COUNT])
{
	vec_foreach(entry, &profile->entries) {
		if (entry->state < STATE_COUNT)
			samples[entry->state] += weight_sum(profile_weight(profile, entry));
	}
}

static int compare_wakers(const void *left, const void *right)
{
	const struct waker *a = left, *b = right;

	return COMPARE(b->samples, a->samples) ?: COMPARE(a->thread, b->thread);
}

static waker_list find_wakers(const struct profile *profile)
{
	waker_list wakers = { 0 };

	vec_foreach(entry, &profile->entries) {
		if (!entry->waker)
			continue;
		vec_extend(&wakers, (size_t)entry->waker + 1);
		wakers.items[entry->waker].thread = entry->waker;
		wakers.items[entry->waker].samples += profile_weight(profile, entry).blocked;
	}
	vec_sort(&wakers, compare_wakers);
	while (wakers.count && !vec_last(&wakers).samples)
		wakers.count--;
	return wakers;
}

static enum hotspot_order order_of(const struct report_options *options)
{
	return options->sort ? MAX(hotspot_order_named(options->sort), 0) : HOTSPOTS_BY_SELF;
}

/* The entries of one thread, or of all. */
struct share {
	const struct profile_entry *entries;
	size_t count;
	struct weight total;
};

typedef VEC(struct share) share_list;

static int compare_threads(const void *left, const void *right, void *reader)
{
	const struct profile_entry *a = left, *b = right;

	return COMPARE(thread_key(reader, a->thread), thread_key(reader, b->thread)) ?:
		COMPARE(b->thread, a->thread) ?: COMPARE(a->node, b->node);
}

static int compare_shares(const void *left, const void *right)
{
	const struct share *a = left, *b = right;

	return COMPARE(b->total.running, a->total.running)
		       ?: COMPARE(a->entries->thread, b->entries->thread);
}

/* The busiest first. Each one's first entry has its last name. Reorders the profile's entries. */
static share_list split(struct profile *profile, bool per_thread)
{
	const struct trace_reader *reader = profile->reader;
	share_list shares = { 0 };

	if (per_thread && profile->entries.count)
		qsort_r(profile->entries.items, profile->entries.count,
			sizeof(*profile->entries.items), compare_threads, (void *)reader);
	vec_foreach(entry, &profile->entries) {
		if (!shares.count || (per_thread && thread_key(reader, entry->thread) !=
							    thread_key(reader, entry[-1].thread)))
			vec_push(&shares, { .entries = entry });
		vec_last(&shares).count++;
		weight_add(&vec_last(&shares).total, profile_weight(profile, entry));
	}
	vec_sort(&shares, compare_shares);
	return shares;
}

static void add_functions(const struct profile *profile, const struct share *share,
			  const struct report_options *options, struct json_object *list)
{
	AUTO_VEC hotspot_list spots =
		hotspots_find_among(profile, share->entries, share->count, HOTSPOT_FUNCTION);
	const struct trace_thread *thread = trace_thread(profile->reader, share->entries->thread);

	hotspots_sort(&spots, order_of(options), STATE_ANY);
	for (size_t i = 0; i < MIN(spots.count, options->top); i++) {
		struct json_object *item = report_hotspot_json(&spots.items[i], list);

		if (!options->per_thread)
			continue;
		json_add_number(item, "pid", trace_process(profile->reader, thread->process)->pid);
		json_add_number(item, "tid", thread->tid);
		json_add_text(item, "thread", thread->name);
	}
}

static void add_wakers(const struct profile *profile, struct json_object *list)
{
	AUTO_VEC waker_list wakers = find_wakers(profile);

	vec_foreach(waker, &wakers) {
		const struct trace_thread *thread = trace_thread(profile->reader, waker->thread);
		struct json_object *item = json_add_object(list, NULL);

		json_add_number(item, "pid", trace_process(profile->reader, thread->process)->pid);
		json_add_number(item, "tid", thread->tid);
		json_add_text(item, "name", thread->name);
		json_add_number(item, "samples", waker->samples);
	}
}

static void add_summary(const struct profile *profile, const share_list *shares,
			const struct report_options *options, struct json_object *json)
{
	uint64_t samples[STATE_COUNT] = { 0 };
	struct json_object *states, *functions;

	count_states(profile, samples);
	json_add_number(json, "samples", weight_sum(profile_total(profile)));
	json_add_number(json, "period_ns", profile->period_ns);
	states = json_add_object(json, "states");
	for (uint32_t state = 0; state < STATE_COUNT; state++)
		json_add_number(states, trace_state_name(state), samples[state]);
	functions = json_add_array(json, "functions");
	vec_foreach(share, shares)
		add_functions(profile, share, options, functions);
	if (profile_total(profile).blocked)
		waits_add_json(profile, options->top, json_add_array(json, "waits"));
	add_wakers(profile, json_add_array(json, "wakers"));
}

static void print_functions(hotspot_list *spots, enum state_choice state, uint64_t all,
			    const struct report_options *options)
{
	AUTO_TABLE struct table table = { 0 };
	uint64_t top = options->top;
	size_t count = 0;

	hotspots_sort(spots, order_of(options), state);
	table_number_columns(&table, "Self", "Total", "Samples");
	table_column(&table, "Function", COLUMN_SYMBOL);
	table_column(&table, "Object", COLUMN_TEXT);
	vec_foreach(spot, spots) {
		if (!weight_in(spot->total, state) || count++ >= top)
			continue;
		table_share(&table, percent(weight_in(spot->self, state), all));
		table_cell(&table, "%.1f%%", percent(weight_in(spot->total, state), all));
		table_cell(&table, "%s", count_text(weight_in(spot->self, state)).text);
		table_cell(&table, "%s", spot->name);
		table_cell(&table, "%s", spot->object);
		table_style(&table, STYLE_DIM);
	}
	table_print(&table, stdout);
	report_omitted(top, count, "functions");
}

static void print_wakers(const struct profile *profile, uint64_t all)
{
	AUTO_VEC waker_list wakers = find_wakers(profile);
	AUTO_TABLE struct table table = { 0 };

	table_column(&table, "Waited", COLUMN_NUMBER);
	table_column(&table, "Woken by", COLUMN_TEXT);
	table_column(&table, "TID", COLUMN_NUMBER);
	for (size_t i = 0; i < MIN(wakers.count, WAKER_ROWS); i++) {
		const struct trace_thread *thread =
			trace_thread(profile->reader, wakers.items[i].thread);

		table_cell(&table, "%.1f%%", percent(wakers.items[i].samples, all));
		table_cell(&table, "%s", thread->name);
		table_cell(&table, "%u", thread->tid);
	}
	report_table("Wakers, with the share of all thread time that waited for each", &table);
}

/* Running and blocked time each have shares of their own, or the one would dwarf the other. */
static void print_share(const struct profile *profile, const struct share *share,
			const struct report_options *options)
{
	AUTO_VEC hotspot_list spots =
		hotspots_find_among(profile, share->entries, share->count, HOTSPOT_FUNCTION);
	struct weight total = share->total;

	if (total.running && total.blocked)
		report_heading("Running", "%s, %.1f%% of thread time; the shares below are of that",
			       duration_text(profile_value(profile, total.running)).text,
			       percent(total.running, weight_sum(total)));
	if (total.running)
		print_functions(&spots, STATE_RUNNING, total.running, options);
	if (!total.blocked)
		return;
	fputs(total.running ? "\n" : "", stdout);
	report_heading("Blocked", "%s, %.1f%% of thread time",
		       duration_text(profile_value(profile, total.blocked)).text,
		       percent(total.blocked, weight_sum(total)));
	if (options->sort)
		print_functions(&spots, STATE_BLOCKED, total.blocked, options);
	else
		waits_print(profile, share->entries, share->count, options->top);
}

static void print_thread_title(const struct profile *profile, const struct share *share)
{
	const struct trace_thread *thread = trace_thread(profile->reader, share->entries->thread);
	const struct trace_process *process = trace_process(profile->reader, thread->process);
	AUTO_TABLE struct table table = { 0 };

	table_column(&table, "", COLUMN_TEXT);
	table_cell(&table, "%s (pid %u), thread %s (tid %u): %s samples", process->name,
		   process->pid, thread->name, thread->tid,
		   count_text(weight_sum(share->total)).text);
	table_style(&table, STYLE_BOLD);
	table_print(&table, stdout);
}

static void print_summary(const struct profile *profile, const share_list *shares,
			  const struct report_options *options)
{
	vec_foreach(share, shares) {
		fputs(share > shares->items ? "\n" : "", stdout);
		if (options->per_thread)
			print_thread_title(profile, share);
		print_share(profile, share, options);
	}
	print_wakers(profile, weight_sum(profile_total(profile)));
}

static int report(struct source *source, const struct report_options *options,
		  struct json_object *json, struct error *error)
{
	CLEANUP(profile_freep) struct profile *profile = NULL;
	int r = profile_build(source, &sampling_profile, &profile, error);
	AUTO_VEC share_list shares = { 0 };

	if (r < 0)
		return r;
	shares = split(profile, options->per_thread);
	if (json)
		add_summary(profile, &shares, options, json);
	else if (!report_profile_heading(profile))
		return 0;
	if (options->lines)
		report_lines(profile, options, json);
	else if (!json)
		print_summary(profile, &shares, options);
	if (options->lines || !profile_total(profile).blocked)
		return 0;
	return report_locks(source, options, json, error);
}

perfetto_part perfetto_write_sampling;
extern const struct breakdown_view sampling_breakdown;

const struct mode_views sampling_views = {
	.profile = &sampling_profile,
	.report = report,
	.breakdown = &sampling_breakdown,
	.has_lines = true,
	.sorts_functions = true,
	.perfetto = perfetto_write_sampling,
	.device = "CPU",
};
