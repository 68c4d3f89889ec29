#include "analysis/breakdown.h"

#include "base/alloc.h"

/* An interval has its end and not its start, since an event stands for the time before it. */
static uint64_t interval_of(const struct breakdown *breakdown, uint64_t time_ns)
{
	if (!breakdown->every_ns || time_ns <= breakdown->first_ns)
		return 0;
	return (time_ns - 1 - breakdown->origin_ns) / breakdown->every_ns;
}

uint64_t breakdown_time_into_interval(const struct breakdown *breakdown, uint64_t time_ns)
{
	uint64_t interval = interval_of(breakdown, time_ns);

	if (!interval || interval >= BREAKDOWN_MAX_INTERVALS)
		return UINT64_MAX;
	return time_ns - breakdown->origin_ns - interval * breakdown->every_ns;
}

/* Its index + 1, or 0 past the limit. */
static uint32_t find_cell(struct breakdown *breakdown, struct cell_key key)
{
	uint32_t id;

	if (breakdown->cells.count == BREAKDOWN_MAX_CELLS) {
		id = intern_find(&breakdown->keys, &key, sizeof(key));
		breakdown->has_too_many_cells |= !id;
		return id;
	}
	id = intern_add(&breakdown->keys, &key, sizeof(key));
	if (id > breakdown->cells.count)
		vec_push(&breakdown->cells, { .key = key });
	breakdown->interval_count = MAX(breakdown->interval_count, key.interval + 1);
	return id;
}

struct figures *breakdown_figures(struct breakdown *breakdown, uint64_t time_ns, uint32_t thread,
				  uint32_t function)
{
	return breakdown_group_figures(breakdown, time_ns,
				       grouping_find(&breakdown->source->groups, thread), function);
}

struct figures *breakdown_group_figures(struct breakdown *breakdown, uint64_t time_ns,
					uint32_t group, uint32_t function)
{
	uint64_t interval = interval_of(breakdown, MIN(time_ns, breakdown->source->to_ns));
	const struct cell_key *known;
	uint32_t *last;

	if (interval >= BREAKDOWN_MAX_INTERVALS) {
		breakdown->has_too_many_intervals = true;
		return &breakdown->spare;
	}
	vec_extend(&breakdown->last_cells, (size_t)group + 1);
	last = &breakdown->last_cells.items[group];
	known = *last ? &breakdown->cells.items[*last - 1].key : NULL;
	if (!known || known->interval != interval || known->function != function)
		*last = find_cell(breakdown, (struct cell_key){ interval, group, function });
	return *last ? &breakdown->cells.items[*last - 1].figures : &breakdown->spare;
}

/* On the local clock as it was at the start, so that days begin at midnight. */
static void align_intervals(struct breakdown *breakdown)
{
	uint64_t wall_ns = source_wall_time(breakdown->source, breakdown->first_ns);

	breakdown->origin_ns =
		breakdown->first_ns - (wall_ns + local_offset_ns(wall_ns)) % breakdown->every_ns;
	breakdown->source->short_window |= breakdown->every_ns < SOURCE_TALLY_WINDOW_NS;
}

static void measure_recorded_time(struct breakdown *breakdown)
{
	AUTO_VEC span_list spans = source_recorded_spans(breakdown->source);

	breakdown->recorded_ns = xcalloc(breakdown->interval_count, sizeof(uint64_t));
	vec_foreach(span, &spans) {
		for (uint64_t end_ns = span->end_ns, length; end_ns > span->start_ns;
		     end_ns -= length) {
			uint64_t interval = interval_of(breakdown, end_ns);

			length = MIN(end_ns - span->start_ns,
				     breakdown_time_into_interval(breakdown, end_ns));
			if (interval < breakdown->interval_count)
				breakdown->recorded_ns[interval] += length;
		}
	}
}

int breakdown_build(struct breakdown *breakdown, breakdown_reader *read, struct error *error)
{
	uint64_t last;
	int r;

	breakdown->first_ns = source_span(breakdown->source).start_ns;
	if (breakdown->every_ns)
		align_intervals(breakdown);
	r = read(breakdown, error);
	if (r < 0)
		return r;
	last = interval_of(breakdown, source_span(breakdown->source).end_ns);
	if (breakdown->has_too_many_intervals || last >= BREAKDOWN_MAX_INTERVALS)
		return error_set(error, E2BIG,
				 "--every %s makes more than the limit of %s intervals; choose "
				 "longer ones, or less time with --from and --to",
				 duration_text(breakdown->every_ns).text,
				 count_text(BREAKDOWN_MAX_INTERVALS).text);
	if (breakdown->has_too_many_cells)
		return error_set(
			error, E2BIG,
			"the report has more than the limit of %s rows; choose fewer keys, "
			"longer intervals or a filter",
			count_text(BREAKDOWN_MAX_CELLS).text);
	breakdown->interval_count = MAX(breakdown->interval_count, last + 1);
	measure_recorded_time(breakdown);
	return 0;
}

void breakdown_clear(struct breakdown *breakdown)
{
	vec_foreach(cell, &breakdown->cells)
		call_sum_clear(&cell->figures.durations);
	call_sum_clear(&breakdown->spare.durations);
	vec_free(&breakdown->cells);
	intern_clear(&breakdown->keys);
	vec_free(&breakdown->last_cells);
	free(breakdown->recorded_ns);
}

uint64_t breakdown_wall_time(const struct breakdown *breakdown, uint32_t interval)
{
	return source_wall_time(breakdown->source,
				breakdown->origin_ns + interval * breakdown->every_ns);
}

static void add_cell(struct slice *slice, struct breakdown_cell *cell)
{
	struct trace_call_stats durations = call_sum_stats(&cell->figures.durations);

	if (!slice->cell_count++)
		slice->cells = cell;
	for (size_t i = 0; i < ARRAY_SIZE(cell->figures.sums); i++)
		slice->figures.sums[i] += cell->figures.sums[i];
	call_sum_add_stats(&slice->figures.durations, &durations);
}

struct slice breakdown_whole(struct breakdown *breakdown)
{
	struct slice whole = { 0 };

	vec_foreach(cell, &breakdown->cells)
		add_cell(&whole, cell);
	for (uint32_t i = 0; i < breakdown->interval_count; i++)
		whole.recorded_ns += breakdown->recorded_ns[i];
	return whole;
}

static uint32_t coordinate(const struct cell_key *key, enum dimension dimension)
{
	if (dimension == SPLIT_INTERVALS)
		return key->interval;
	return dimension == SPLIT_GROUPS ? key->group : key->function;
}

struct order {
	const struct breakdown *breakdown;
	enum dimension dimension;
};

static int compare_cells(const void *left, const void *right, void *context)
{
	const struct breakdown_cell *a = left, *b = right;
	const struct order *order = context;

	return COMPARE(coordinate(&a->key, order->dimension),
		       coordinate(&b->key, order->dimension));
}

static int compare_slices(const void *left, const void *right, void *context)
{
	const struct slice *a = left, *b = right;
	const struct order *order = context;
	const struct source *source = order->breakdown->source;

	if (a->rank != b->rank)
		return COMPARE(b->rank, a->rank);
	for (size_t i = 0; !order->breakdown->rank && i < ARRAY_SIZE(a->figures.sums); i++)
		if (a->figures.sums[i] != b->figures.sums[i])
			return COMPARE((int64_t)b->figures.sums[i], (int64_t)a->figures.sums[i]);
	if (order->dimension == SPLIT_GROUPS)
		return grouping_compare(&source->groups, a->key.group, b->key.group);
	return strcmp(trace_function_name(source->reader, a->key.function),
		      trace_function_name(source->reader, b->key.function));
}

/* The cells must be in order. */
static slice_list split_by_interval(const struct breakdown *breakdown, const struct slice *whole)
{
	slice_list parts = { 0 };
	size_t next = 0;

	for (uint32_t i = 0; i < breakdown->interval_count; i++) {
		struct slice part = { .key = { i, whole->key.group, whole->key.function },
				      .recorded_ns = breakdown->recorded_ns[i] };

		while (next < whole->cell_count && whole->cells[next].key.interval == i)
			add_cell(&part, &whole->cells[next++]);
		vec_push(&parts, part);
	}
	return parts;
}

slice_list breakdown_split(const struct breakdown *breakdown, const struct slice *whole,
			   enum dimension dimension)
{
	struct order order = { breakdown, dimension };
	struct breakdown_cell *cells = whole->cells;
	slice_list parts = { 0 };

	if (whole->cell_count)
		qsort_r(cells, whole->cell_count, sizeof(*cells), compare_cells, &order);
	if (dimension == SPLIT_INTERVALS)
		return split_by_interval(breakdown, whole);
	for (size_t next = 0; next < whole->cell_count;) {
		struct slice part = { .key = cells[next].key, .recorded_ns = whole->recorded_ns };

		do
			add_cell(&part, &cells[next++]);
		while (next < whole->cell_count &&
		       !compare_cells(part.cells, &cells[next], &order));
		if (breakdown->rank)
			part.rank = breakdown->rank(&part.figures, breakdown->rank_key);
		vec_push(&parts, part);
	}
	if (parts.count)
		qsort_r(parts.items, parts.count, sizeof(*parts.items), compare_slices, &order);
	return parts;
}

void slice_clear(struct slice *slice)
{
	call_sum_clear(&slice->figures.durations);
}

void slice_list_clear(slice_list *slices)
{
	vec_foreach(slice, slices)
		slice_clear(slice);
	vec_free(slices);
}
