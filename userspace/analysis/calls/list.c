#include "analysis/calls/list.h"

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

static void keep_first(struct call_list *list, uint64_t limit)
{
	vec_sort(&list->calls, compare_starts);
	if (list->calls.count > limit) {
		list->omitted += list->calls.count - limit;
		list->calls.count = limit;
	}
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

int call_list_read(struct call_list *list, struct source *source, uint64_t limit,
		   struct error *error)
{
	uint64_t too_late_ns = UINT64_MAX;
	struct trace_event event;
	int r;

	while ((r = source_next(source, &event, error)) > 0) {
		struct listed_call call;

		if (event.kind != TRACE_CALL)
			continue;
		call = list_call(source->reader, &event);
		if (call.start_ns > too_late_ns) {
			list->omitted++;
			continue;
		}
		vec_push(&list->calls, call);
		if (list->calls.count / 2 > limit) {
			keep_first(list, limit);
			too_late_ns = limit ? list->calls.items[limit - 1].start_ns : 0;
		}
	}
	keep_first(list, limit);
	group_by_lane(list);
	return r;
}
