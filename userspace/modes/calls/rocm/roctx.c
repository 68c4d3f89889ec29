/*
 * @roctx. The calls that open and close a range are labelled with its name, and the range itself is
 * written as a call of that name. Ranges need not nest with calls, so they have lanes of their own.
 */
#include "base/alloc.h"
#include "base/idmap.h"
#include "base/text.h"
#include "modes/calls/rocm/label.h"
#include "modes/calls/rocm/rocm.h"

/* Past this, all open ranges are forgotten: their ends must have been missed. */
#define MAX_OPEN_RANGES 65536

struct range {
	char *name;
	uint64_t start_ns, inner_ns;
	uint32_t lane; /* of one that was started, not pushed */
};

struct ranges {
	struct idmap pushed;  /* by thread and level */
	struct idmap started; /* by process and id */
	struct idmap lanes;   /* in use, by process and number; started ranges overlap freely */
};

static void range_free(struct range *range)
{
	if (range)
		free(range->name);
	free(range);
}

DEFINE_CLEANUP(struct range *, range_free)

static void ranges_clear(struct ranges *ranges)
{
	idmap_foreach(entry, &ranges->pushed)
		range_free(entry->pointer);
	idmap_foreach(entry, &ranges->started)
		range_free(entry->pointer);
	idmap_clear(&ranges->pushed);
	idmap_clear(&ranges->started);
	idmap_clear(&ranges->lanes);
}

static void forget(void *state)
{
	ranges_clear(state);
	free(state);
}

static struct range *take(struct idmap *table, uint64_t key)
{
	struct range *range = idmap_get_pointer(table, key);

	idmap_remove(table, key);
	return range;
}

static struct range *open_range(const struct preset_call *call, struct idmap *table, uint64_t key)
{
	struct range *range = xcalloc(1, sizeof(*range));

	range->name = xstrdup(call->text && *call->text ? call->text : "[unnamed range]");
	range->start_ns = call->event->time_ns;
	range_free(take(table, key));
	idmap_set_pointer(table, key, range);
	return range;
}

/* From the return of the call that opened it to the start of this one. Returns its duration. */
static uint64_t write_range(struct preset_call *call, const struct range *range, uint64_t task,
			    uint32_t depth)
{
	struct trace_writer *writer = call->host->writer;
	struct trace_object object = { .path = "[roctx]", .kind = TRACE_OBJECT_SCRIPT };
	struct trace_function function = { .name = range->name,
					   .object = trace_define_object(writer, &object) };
	uint64_t end_ns =
		MAX(range->start_ns, call->event->time_ns - call->event->call.duration_ns);
	uint64_t duration_ns = end_ns - range->start_ns;

	label_add(call, "%s", range->name);
	trace_write(writer,
		    &(struct trace_event){
			    .kind = TRACE_CALL,
			    .thread = call->event->thread,
			    .time_ns = end_ns,
			    .call = { .function = trace_define_function(writer, &function),
				      .depth = depth,
				      .duration_ns = duration_ns,
				      .self_ns = duration_ns - MIN(duration_ns, range->inner_ns),
				      .task = task } },
		    TRACE_QUEUED);
	return duration_ns;
}

/* Push and pop both return the level of their range, so a missed call cannot shift the pairs. */
static void pop(struct preset_call *call, struct ranges *ranges)
{
	uint32_t level = call->event->call.result;
	CLEANUP(range_freep)
	struct range *range = take(&ranges->pushed, idmap_pair(call->tid, level));
	struct range *outer =
		level ? idmap_get_pointer(&ranges->pushed, idmap_pair(call->tid, level - 1)) : NULL;
	uint64_t duration_ns;

	if (!range)
		return;
	duration_ns = write_range(call, range, TRACE_TASK_RANGES | call->tid, level);
	if (outer)
		outer->inner_ns += duration_ns;
}

static uint32_t pid_of(const struct preset_call *call)
{
	const struct process *process =
		pipeline_process(call->host->pipeline, call->tid, call->event->time_ns);

	return process ? process->pid : 0;
}

static void start(struct preset_call *call, struct ranges *ranges)
{
	uint32_t pid = pid_of(call);
	struct range *range =
		open_range(call, &ranges->started, idmap_pair(pid, call->event->call.result));

	while (idmap_get(&ranges->lanes, idmap_pair(pid, range->lane)))
		range->lane++;
	idmap_set(&ranges->lanes, idmap_pair(pid, range->lane), true);
}

static void stop(struct preset_call *call, struct ranges *ranges)
{
	const struct trace_numbers *args = &call->event->call.args;
	CLEANUP(range_freep) struct range *range = NULL;
	uint32_t pid = pid_of(call);

	if (args->count)
		range = take(&ranges->started, idmap_pair(pid, args->items[0]));
	if (!range)
		return;
	idmap_remove(&ranges->lanes, idmap_pair(pid, range->lane));
	write_range(call, range, TRACE_TASK_RANGES | TRACE_TASK_SHARED | range->lane, 0);
}

static void annotate(struct preset_call *call)
{
	const struct trace_call *seen = &call->event->call;
	bool returned = seen->flags & TRACE_CALL_HAS_RESULT;
	struct ranges *ranges = *call->state = *call->state ?: xcalloc(1, sizeof(*ranges));

	if (ranges->pushed.count + ranges->lanes.count >= MAX_OPEN_RANGES)
		ranges_clear(ranges);
	if (call->text && text_ends_with(call->symbol, "A"))
		label_add(call, "%s", call->text);

	if (streq(call->symbol, "roctxRangePushA") && returned)
		open_range(call, &ranges->pushed, idmap_pair(call->tid, seen->result));
	else if (streq(call->symbol, "roctxRangePop") && returned)
		pop(call, ranges);
	else if (streq(call->symbol, "roctxRangeStartA") && returned)
		start(call, ranges);
	else if (streq(call->symbol, "roctxRangeStop") && !(seen->flags & TRACE_CALL_UNFINISHED))
		stop(call, ranges);
}

static bool covers(const char *path, const char *symbol)
{
	return strstr(path_base(path), "roctx") &&
	       (text_after(symbol, "roctxRange") || streq(symbol, "roctxMarkA"));
}

/* The calls that close a range have no text, but must be recorded however short they are. */
static bool wants_text(const char *symbol UNUSED)
{
	return true;
}

const struct call_preset roctx_preset = {
	.name = "@roctx",
	/* roctxMarkA and roctxRange*, of libroctx64 or librocprofiler-sdk-roctx */
	.patterns = (const char *const[]){ "lib*roctx*:roctx[MR]a[rn]*", NULL },
	.covers = covers,
	.wants_text = wants_text,
	.annotate = annotate,
	.forget = forget,
};
