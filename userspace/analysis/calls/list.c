#include "analysis/calls/list.h"

#include "base/alloc.h"
#include "base/idmap.h"

static uint64_t lane_of(const struct trace_reader *reader, uint32_t id, uint64_t task)
{
	const struct trace_thread *thread = trace_thread(reader, id);
	const struct trace_process *process = trace_process(reader, thread->process);

	return hash_bytes(0, process->host, strlen(process->host)) +
	       (task ? hash_u64(process->pid) ^ task : idmap_pair(process->pid, thread->tid));
}

uint64_t thread_lane(const struct trace_reader *reader, uint32_t thread)
{
	return lane_of(reader, thread, 0);
}

uint64_t call_lane(const struct trace_reader *reader, const struct trace_event *event)
{
	return lane_of(reader, event->thread, event->call.task);
}

static int compare_starts(const void *left, const void *right)
{
	const struct listed_call *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a->call.depth, b->call.depth);
}

static int compare_lanes(const void *left, const void *right)
{
	const struct listed_call *a = left, *b = right;

	return COMPARE(a->lane_start_ns, b->lane_start_ns) ?: COMPARE(a->lane, b->lane) ?:
		compare_starts(a, b);
}

static int compare_durations(const void *left, const void *right)
{
	const struct listed_call *a = left, *b = right;

	return COMPARE(b->call.duration_ns, a->call.duration_ns) ?: compare_starts(a, b);
}

static comparison_fn_t order_of(const struct call_list *list)
{
	return list->longest_first ? compare_durations : compare_starts;
}

static void drop_calls(struct call_list *list, size_t kept)
{
	while (list->calls.count > kept) {
		free((uint64_t *)list->calls.items[--list->calls.count].call.values.items);
		list->omitted++;
	}
}

static void keep_first(struct call_list *list)
{
	vec_sort(&list->calls, order_of(list));
	drop_calls(list, list->limit);
}

/* The calls must be in order of their starts. */
static void group_by_lane(struct call_list *list)
{
	CLEANUP(idmap_clear) struct idmap starts = { 0 };

	vec_foreach(call, &list->calls) {
		if (!idmap_get(&starts, call->lane))
			idmap_set(&starts, call->lane, call->start_ns | 1);
		call->lane_start_ns = idmap_get(&starts, call->lane);
	}
	vec_sort(&list->calls, compare_lanes);
}

static struct listed_call list_call(const struct trace_reader *reader,
				    const struct trace_event *event)
{
	struct listed_call listed = {
		.lane = call_lane(reader, event),
		.start_ns = event->time_ns - MIN(event->time_ns, event->call.duration_ns),
		.thread = event->thread,
		.call = event->call,
	};

	listed.call.args =
		(struct trace_numbers){ NULL, MIN(event->call.args.count, LISTED_ARGUMENTS) };
	for (size_t i = 0; i < listed.call.args.count; i++)
		listed.args[i] = event->call.args.items[i];
	return listed;
}

int call_list_read(struct call_list *list, struct source *source, struct error *error)
{
	struct trace_event event;
	int r;

	while ((r = source_next(source, &event, error)) > 0) {
		struct trace_numbers values = event.call.values;
		struct listed_call call;

		if (list->admits && !list->admits(list->context, &event))
			continue;
		if (event.kind != TRACE_CALL || event.call.duration_ns < list->min_duration_ns)
			continue;
		call = list_call(source->reader, &event);
		/* Once some have been dropped, the first ones up to the limit are in order. */
		if (!list->limit ||
		    (list->omitted &&
		     order_of(list)(&call, &list->calls.items[list->limit - 1]) > 0)) {
			list->omitted++;
			continue;
		}
		call.call.values.items =
			values.count ? xmemdup(values.items, values.count * sizeof(uint64_t))
				     : NULL;
		vec_push(&list->calls, call);
		if (list->calls.count / 2 > list->limit)
			keep_first(list);
	}
	keep_first(list);
	if (!list->longest_first)
		group_by_lane(list);
	return r;
}

void call_list_clear(struct call_list *list)
{
	drop_calls(list, 0);
	vec_free(&list->calls);
}
