#include "export/time_order.h"

#include "base/units.h"

struct line {
	uint64_t time_ns;
	uint64_t number; /* in the files, which breaks ties */
	char *text;
};

struct sorter {
	VEC(struct line) heap, late;
	size_t late_written;
	uint64_t released_ns; /* of the last line to leave the heap */
};

static int compare_lines(const void *left, const void *right)
{
	const struct line *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->number, b->number);
}

static void heap_push(struct sorter *sorter, struct line line)
{
	size_t at = sorter->heap.count;

	vec_push(&sorter->heap, line);
	for (; at && compare_lines(&line, &sorter->heap.items[(at - 1) / 2]) < 0; at = (at - 1) / 2)
		sorter->heap.items[at] = sorter->heap.items[(at - 1) / 2];
	sorter->heap.items[at] = line;
}

static struct line heap_pop(struct sorter *sorter)
{
	struct line *lines = sorter->heap.items, first = lines[0];
	size_t count = --sorter->heap.count, at = 0, child;

	for (; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && compare_lines(&lines[child + 1], &lines[child]) < 0;
		if (compare_lines(&lines[count], &lines[child]) < 0)
			break;
		lines[at] = lines[child];
	}
	lines[at] = lines[count];
	sorter->released_ns = first.time_ns;
	return first;
}

static void sorter_clear(struct sorter *sorter)
{
	vec_foreach(line, &sorter->heap)
		free(line->text);
	vec_foreach(line, &sorter->late)
		free(line->text);
	vec_free(&sorter->heap);
	vec_free(&sorter->late);
}

/* Runs the heap as the second pass will, to learn which events it cannot place. */
static int gather_late(struct sorter *sorter, struct source *source, event_renderer *render,
		       uint64_t *count, struct error *error)
{
	struct trace_event event;
	size_t bytes = 0;
	int r;

	for (*count = 0; (r = source_next(source, &event, error)) > 0; ++*count) {
		struct line line = { .time_ns = event.time_ns, .number = *count };

		if (event.time_ns >= sorter->released_ns) {
			heap_push(sorter, line);
			if (sorter->heap.count > TIME_ORDER_WINDOW)
				heap_pop(sorter);
			continue;
		}
		line.text = render(source, &event);
		vec_push(&sorter->late, line);
		bytes += sizeof(line) + strlen(line.text);
		if (bytes > TIME_ORDER_LATE_MAX)
			return error_set(
				error, E2BIG,
				"more than %s of events are out of time order; export files "
				"that overlap one at a time",
				size_text(TIME_ORDER_LATE_MAX).text);
	}
	vec_sort(&sorter->late, compare_lines);
	sorter->heap.count = 0;
	sorter->released_ns = 0;
	return r;
}

static void write_earliest(struct sorter *sorter, FILE *stream)
{
	struct line line = heap_pop(sorter);

	while (sorter->late_written < sorter->late.count &&
	       compare_lines(&sorter->late.items[sorter->late_written], &line) < 0)
		fputs(sorter->late.items[sorter->late_written++].text, stream);
	fputs(line.text, stream);
	free(line.text);
}

int write_in_time_order(struct source *source, event_renderer *render, FILE *stream,
			struct error *error)
{
	CLEANUP(sorter_clear) struct sorter sorter = { 0 };
	struct trace_event event;
	uint64_t count;
	int r;

	source_begin(source, source_modes(source));
	r = gather_late(&sorter, source, render, &count, error);
	if (r < 0)
		return r;
	source_begin(source, source_modes(source));
	/* A file that is still being written may have grown since the first pass. */
	for (uint64_t number = 0; !ferror(stream) && (r = source_next(source, &event, error)) > 0;
	     number++) {
		if (number >= count || event.time_ns < sorter.released_ns)
			continue;
		heap_push(&sorter, (struct line){ event.time_ns, number, render(source, &event) });
		if (sorter.heap.count > TIME_ORDER_WINDOW)
			write_earliest(&sorter, stream);
	}
	while (sorter.heap.count)
		write_earliest(&sorter, stream);
	return MIN(r, 0);
}
