#include "analysis/calls/figures.h"

#include "analysis/calls/list.h"
#include "base/idmap.h"

#include <strings.h>

enum sort_key {
	BY_TOTAL,
	BY_SELF,
	BY_CALLS,
	BY_MIN,
	BY_MEDIAN,
	BY_P90,
	BY_P99,
	BY_MAX,
	BY_NAME,
};

struct gathering {
	struct call_figures *figures;
	struct source *source;
	bool per_thread;
	bool whole_files;	  /* so the sums of whole files apply */
	VEC(size_t) rows;	  /* function to index + 1 */
	struct idmap thread_rows; /* likewise from (thread, function) */
	struct idmap threads;	  /* a thread's lane to its first id: a new name makes another */
	struct idmap remarked;	  /* (what, function), since every file repeats its notes */
	struct idmap throttled;	  /* function to time */
	struct idmap advice;	  /* function to what to probe instead */
	/* By function, the time of the latest note of that kind. The later of the two holds. */
	struct idmap deferred, unprobed;
};

static uint32_t first_id_of(struct gathering *gathering, uint32_t id)
{
	uint64_t key = thread_lane(gathering->source->reader, id);

	if (!idmap_get(&gathering->threads, key))
		idmap_set(&gathering->threads, key, id);
	return idmap_get(&gathering->threads, key);
}

/* Returns its index + 1. */
static size_t add_row(struct gathering *gathering, uint32_t thread, uint32_t function)
{
	struct call_row row = { .function = function,
				.thread = thread,
				.name = trace_function_name(gathering->source->reader, function) };

	vec_push(&gathering->figures->rows, row);
	return gathering->figures->rows.count;
}

static size_t find_thread_row(struct gathering *gathering, uint32_t thread, uint32_t function)
{
	uint64_t key = idmap_pair(thread, function);

	if (!idmap_get(&gathering->thread_rows, key))
		idmap_set(&gathering->thread_rows, key, add_row(gathering, thread, function));
	return idmap_get(&gathering->thread_rows, key);
}

static struct call_row *row_for(struct gathering *gathering, uint32_t thread, uint32_t function)
{
	size_t position;

	if (gathering->per_thread) {
		position = find_thread_row(gathering, first_id_of(gathering, thread), function);
	} else {
		vec_extend(&gathering->rows, (size_t)function + 1);
		position = gathering->rows.items[function] ?: add_row(gathering, 0, function);
		gathering->rows.items[function] = position;
	}
	return &gathering->figures->rows.items[position - 1];
}

static void add_call(struct call_row *row, const struct trace_call *call)
{
	row->recorded++;
	if (call->flags & TRACE_CALL_UNFINISHED) {
		row->unfinished++;
		row->total_ns += call->duration_ns;
		row->self_ns += call->self_ns;
	} else {
		call_sum_add_call(&row->parts, call);
	}
}

static void add_stats(struct gathering *gathering, const struct trace_event *event)
{
	const struct trace_call_stats *stats = &event->call_stats;
	struct call_row *row;

	if (stats->scope == TRACE_STATS_FILE && gathering->whole_files) {
		row = row_for(gathering, 0, stats->function);
		row->has_whole = true;
		call_sum_add_stats(&row->sum, stats);
	} else if (call_tally_is_selected(gathering->source, event)) {
		call_sum_add_stats(&row_for(gathering, event->thread, stats->function)->parts,
				   stats);
	}
}

static void keep_latest(struct idmap *times, uint32_t function, uint64_t time_ns)
{
	idmap_set(times, function, MAX(MAX(time_ns, 1), idmap_get(times, function)));
}

static void add_note(struct gathering *gathering, const struct trace_event *event)
{
	const struct trace_probe_note *note = &event->probe_note;
	struct probe_remark remark = { note->function, event->time_ns, note->reason };
	struct call_figures *figures = gathering->figures;
	uint64_t key = idmap_pair(note->what, note->function);

	if (note->what == TRACE_PROBE_OVERHEAD) {
		figures->has_overhead = true;
		figures->cost_ns += note->cost_ns;
		figures->work_ns += note->work_ns;
		figures->excess_ns += note->excess_ns;
	} else if (note->what == TRACE_PROBE_DEFERRED) {
		keep_latest(&gathering->deferred, note->function, event->time_ns);
	} else if (note->what == TRACE_PROBE_UNPROBED) {
		keep_latest(&gathering->unprobed, note->function, event->time_ns);
	}
	if (idmap_get(&gathering->remarked, key))
		return;
	idmap_set(&gathering->remarked, key, true);
	if (note->what == TRACE_PROBE_SKIPPED)
		vec_push(&figures->skipped, remark);
	if (note->what == TRACE_PROBE_JUMPED) {
		vec_push(&figures->jumped, remark);
		idmap_set_pointer(&gathering->advice, note->function, note->reason);
	}
	if (note->what != TRACE_PROBE_THROTTLED)
		return;
	vec_push(&figures->throttled, remark);
	idmap_set(&gathering->throttled, note->function, MAX(event->time_ns, 1));
	if (!gathering->per_thread)
		row_for(gathering, 0, note->function);
}

/* A file that was torn, or is still being written, has only the parts. */
static void end_file(struct call_figures *figures)
{
	vec_foreach(row, &figures->rows) {
		struct trace_call_stats parts = call_sum_stats(&row->parts);

		if (!row->has_whole)
			call_sum_add_stats(&row->sum, &parts);
		call_sum_clear(&row->parts);
		row->has_whole = false;
	}
}

static int compare_remarks(const void *first, const void *second)
{
	const struct probe_remark *a = first, *b = second;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->function, b->function);
}

static void list_later(remark_list *remarks, const struct idmap *times, const struct idmap *others)
{
	idmap_foreach(entry, times)
		if (entry->value >= idmap_get(others, entry->key))
			vec_push(remarks, (struct probe_remark){ .function = entry->key,
								 .time_ns = entry->value });
	vec_sort(remarks, compare_remarks);
}

static void finish_row(struct gathering *gathering, struct call_row *row)
{
	row->total_ns += row->sum.total_ns;
	row->self_ns += row->sum.self_ns;
	row->throttled_ns = idmap_get(&gathering->throttled, row->function);
	row->deferred_ns = idmap_get(&gathering->deferred, row->function);
	if (row->sum.jumped)
		row->probe_instead = idmap_get_pointer(&gathering->advice, row->function);
}

static void gathering_clear(struct gathering *gathering)
{
	vec_free(&gathering->rows);
	idmap_clear(&gathering->thread_rows);
	idmap_clear(&gathering->threads);
	idmap_clear(&gathering->remarked);
	idmap_clear(&gathering->throttled);
	idmap_clear(&gathering->advice);
	idmap_clear(&gathering->deferred);
	idmap_clear(&gathering->unprobed);
}

int call_figures_read(struct call_figures *figures, struct source *source, bool per_thread,
		      struct error *error)
{
	CLEANUP(gathering_clear)
	struct gathering gathering = { .figures = figures,
				       .source = source,
				       .per_thread = per_thread,
				       .whole_files = !per_thread && !source->narrowed };
	struct trace_event event;
	size_t file = 0;
	int r;

	while ((r = source_next(source, &event, error)) > 0) {
		if (file != trace_reader_current_file(source->reader)) {
			file = trace_reader_current_file(source->reader);
			end_file(figures);
		}
		if (event.kind == TRACE_CALL)
			add_call(row_for(&gathering, event.thread, event.call.function),
				 &event.call);
		else if (event.kind == TRACE_CALL_STATS)
			add_stats(&gathering, &event);
		else if (event.kind == TRACE_PROBE_NOTE)
			add_note(&gathering, &event);
	}
	end_file(figures);
	vec_foreach(row, &figures->rows)
		finish_row(&gathering, row);
	list_later(&figures->deferred, &gathering.deferred, &gathering.unprobed);
	list_later(&figures->unprobed, &gathering.unprobed, &gathering.deferred);
	return r;
}

void call_figures_clear(struct call_figures *figures)
{
	vec_foreach(row, &figures->rows) {
		call_sum_clear(&row->sum);
		call_sum_clear(&row->parts);
	}
	vec_free(&figures->rows);
	vec_free(&figures->skipped);
	vec_free(&figures->throttled);
	vec_free(&figures->jumped);
	vec_free(&figures->deferred);
	vec_free(&figures->unprobed);
}

int call_sort_key(const char *name)
{
	const char *word = CALL_SORT_KEYS;

	for (int key = 0; *word; key++) {
		size_t length = strcspn(word, " ");

		if (strlen(name) == length && strncasecmp(name, word, length) == 0)
			return key;
		word += length + (word[length] == ' ');
	}
	return -EINVAL;
}

uint64_t call_row_rank(const struct call_row *row, int key)
{
	switch ((enum sort_key)key) {
	case BY_TOTAL:
		return row->total_ns;
	case BY_SELF:
		return row->self_ns;
	case BY_CALLS:
		return call_row_calls(row);
	case BY_MIN:
		return row->sum.min_ns;
	case BY_MEDIAN:
		return call_sum_quantile(&row->sum, 0.5);
	case BY_P90:
		return call_sum_quantile(&row->sum, 0.9);
	case BY_P99:
		return call_sum_quantile(&row->sum, 0.99);
	case BY_MAX:
		return row->sum.max_ns;
	case BY_NAME:
		break;
	}
	return 0;
}

static int compare_rows(const void *left, const void *right, void *context)
{
	const struct call_row *a = left, *b = right;
	uint64_t first = call_row_rank(a, *(int *)context),
		 second = call_row_rank(b, *(int *)context);

	return COMPARE(a->thread, b->thread) ?: COMPARE(second, first) ?:
		strcmp(a->name, b->name)     ?: COMPARE(a->function, b->function);
}

void call_figures_sort(struct call_figures *figures, int key)
{
	if (figures->rows.count)
		qsort_r(figures->rows.items, figures->rows.count, sizeof(struct call_row),
			compare_rows, &key);
}

bool call_tally_is_selected(struct source *source, const struct trace_event *stats)
{
	uint64_t start_ns = stats->time_ns, end_ns = stats->time_ns;

	if (stats->call_stats.scope != TRACE_STATS_UNRECORDED ||
	    !source_selects_thread(source, stats->thread))
		return false;
	if (source->short_window)
		notify(source->notifier,
		       "calls under the threshold are counted once a second, so this window may "
		       "have too few or too many; widen it, or record with --threshold 0");
	source->short_window = false;
	return source_clip(source, &start_ns, &end_ns);
}
