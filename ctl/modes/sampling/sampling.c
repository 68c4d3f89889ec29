/* The report of sampling mode: hot functions, and where threads waited and for whom. */
#include "analysis/sampling/profile.h"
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

static void add_functions(const struct profile *profile, uint64_t top, struct json_object *list)
{
	AUTO_VEC hotspot_list spots = hotspots_find(profile, HOTSPOT_FUNCTION);

	for (size_t i = 0; i < MIN(spots.count, top); i++)
		report_hotspot_json(&spots.items[i], list);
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

static void add_summary(const struct profile *profile, const struct report_options *options,
			struct json_object *json)
{
	uint64_t samples[STATE_COUNT] = { 0 };
	struct json_object *states;

	count_states(profile, samples);
	json_add_number(json, "samples", weight_sum(profile_total(profile)));
	json_add_number(json, "period_ns", profile->period_ns);
	states = json_add_object(json, "states");
	for (uint32_t state = 0; state < STATE_COUNT; state++)
		json_add_number(states, trace_state_name(state), samples[state]);
	add_functions(profile, options->top, json_add_array(json, "functions"));
	add_wakers(profile, json_add_array(json, "wakers"));
}

static void print_functions(hotspot_list *spots, enum state_choice state, uint64_t all,
			    uint64_t top)
{
	AUTO_TABLE struct table table = { 0 };
	size_t count = 0;

	hotspots_sort(spots, HOTSPOTS_BY_SELF, state);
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
	report_table(NULL, &table);
}

static void print_wall_clock(const struct profile *profile, hotspot_list *spots, uint64_t top)
{
	struct weight total = profile_total(profile);
	uint64_t all = weight_sum(total), samples[STATE_COUNT] = { 0 };

	count_states(profile, samples);
	if (total.running) {
		report_heading("Running", "%.1f%% of thread time", percent(total.running, all));
		print_functions(spots, STATE_RUNNING, all, top);
		putchar('\n');
	}
	report_heading("Blocked",
		       "%.1f%% (%.1f%% sleeping, %.1f%% in I/O, %.1f%% waiting for a CPU)",
		       percent(total.blocked, all), percent(samples[TRACE_SLEEPING], all),
		       percent(samples[TRACE_IO_WAIT], all), percent(samples[TRACE_RUNNABLE], all));
	print_functions(spots, STATE_BLOCKED, all, top);
	print_wakers(profile, all);
}

static void print_summary(const struct profile *profile, uint64_t top)
{
	AUTO_VEC hotspot_list spots = hotspots_find(profile, HOTSPOT_FUNCTION);
	struct weight total = profile_total(profile);

	if (total.blocked)
		print_wall_clock(profile, &spots, top);
	else
		print_functions(&spots, STATE_RUNNING, total.running, top);
}

static int report(struct source *source, const struct report_options *options,
		  struct json_object *json, struct error *error)
{
	CLEANUP(profile_freep) struct profile *profile = NULL;
	int r = profile_build(source, &sampling_profile, &profile, error);

	if (r < 0)
		return r;
	if (json)
		add_summary(profile, options, json);
	else if (!report_profile_heading(profile))
		return 0;
	if (options->lines)
		report_lines(profile, options, json);
	else if (!json)
		print_summary(profile, options->top);
	return 0;
}

perfetto_part perfetto_write_sampling;
extern const struct breakdown_view sampling_breakdown;

const struct mode_views sampling_views = {
	.profile = &sampling_profile,
	.report = report,
	.breakdown = &sampling_breakdown,
	.has_lines = true,
	.perfetto = perfetto_write_sampling,
	.device = "CPU",
};
