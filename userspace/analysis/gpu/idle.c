#include "analysis/gpu/idle.h"

#include "analysis/activity.h"
#include "analysis/gpu/caller.h"
#include "base/alloc.h"

static uint32_t tid_of(const struct gpu_idle *idle, uint32_t thread)
{
	return trace_thread(idle->source->reader, thread)->tid;
}

void gpu_idle_add_busy(struct gpu_idle *idle, uint64_t start_ns, uint64_t end_ns,
		       const struct gpu_dispatch *by)
{
	if (!source_clip(idle->source, &start_ns, &end_ns))
		return;
	if (idle->busy.count >= GPU_MAX_BUSY_SPANS) {
		idle->cut_ns = idle->is_cut ? MIN(idle->cut_ns, start_ns) : start_ns;
		idle->is_cut = true;
		return;
	}
	vec_push(&idle->busy, { start_ns, end_ns, by ? by->thread : 0, by ? by->launch.stack : 0 });
	if (by)
		idmap_set(&idle->launchers, tid_of(idle, by->thread), true);
}

static void add_share(struct gpu_idle *idle, struct gpu_idle_shares *shares, uint32_t thread,
		      uint32_t stack, uint64_t idle_ns)
{
	uint32_t id = gpu_caller_id(idle->source, thread, stack, idle->lines, &shares->names,
				    &shares->by_stack);

	vec_extend(&shares->list, id);
	shares->list.items[id - 1].name = intern_data(&shares->names, id);
	shares->list.items[id - 1].idle_ns += idle_ns;
	shares->list.items[id - 1].count++;
}

static int compare_spans(const void *left, const void *right)
{
	const struct gpu_busy_span *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns) ?: COMPARE(b->thread, a->thread);
}

static void find_stretches(struct gpu_idle *idle)
{
	uint64_t first_ns = 0, busy_until_ns = 0;

	vec_sort(&idle->busy, compare_spans);
	vec_foreach(span, &idle->busy) {
		if (idle->is_cut && span->start_ns > idle->cut_ns)
			break;
		if (first_ns && span->thread && span->start_ns > busy_until_ns) {
			vec_push(&idle->stretches,
				 { .start_ns = busy_until_ns, .end_ns = span->start_ns });
			idle->idle_ns += span->start_ns - busy_until_ns;
			add_share(idle, &idle->ended_by, span->thread, span->stack,
				  span->start_ns - busy_until_ns);
		}
		busy_until_ns = MAX(busy_until_ns, span->end_ns);
		if (span->thread) {
			first_ns = first_ns ?: span->start_ns;
			idle->span_ns = MAX(idle->span_ns, span->end_ns - first_ns);
		}
	}
}

static void add_activity(void *context, const struct activity *activity)
{
	struct gpu_idle *idle = context;
	const struct trace_span *stretches = idle->stretches.items;
	size_t low = 0, high = idle->stretches.count;
	uint64_t overlap_ns = 0;

	if (!idmap_get(&idle->launchers, tid_of(idle, activity->thread)))
		return;
	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (stretches[middle].end_ns <= activity->start_ns)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < idle->stretches.count && stretches[low].start_ns < activity->end_ns; low++)
		overlap_ns += MIN(stretches[low].end_ns, activity->end_ns) -
			      MAX(stretches[low].start_ns, activity->start_ns);
	if (overlap_ns)
		add_share(idle, &idle->meanwhile, activity->thread, activity->stack, overlap_ns);
}

static int compare_shares(const void *left, const void *right)
{
	const struct gpu_idle_share *a = left, *b = right;

	return COMPARE(b->idle_ns, a->idle_ns) ?: strcmp(a->name, b->name);
}

int gpu_idle_work_out(struct gpu_idle *idle, struct error *error)
{
	int r;

	find_stretches(idle);
	r = idle->stretches.count ? activity_read(idle->source, add_activity, idle, error) : 0;
	vec_sort(&idle->ended_by.list, compare_shares);
	vec_sort(&idle->meanwhile.list, compare_shares);
	return r;
}

static void clear_shares(struct gpu_idle_shares *shares)
{
	vec_free(&shares->list);
	intern_clear(&shares->names);
	idmap_clear(&shares->by_stack);
}

void gpu_idle_clear(struct gpu_idle *idle)
{
	clear_shares(&idle->ended_by);
	clear_shares(&idle->meanwhile);
	vec_free(&idle->busy);
	vec_free(&idle->stretches);
	idmap_clear(&idle->launchers);
}
