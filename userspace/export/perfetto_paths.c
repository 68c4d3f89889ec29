/* Each step is a slice under its thread, and an arrow leads from one thread to the next. */
#include "export/perfetto_paths.h"

#include "analysis/explain/explanation.h"
#include "base/alloc.h"

#define PATHS 10
#define FIRST_FLOW (UINT64_C(1) << 62) /* above those of the modes */

static void write_path(struct perfetto *perfetto, struct graph *graph,
		       const struct subject *subject, size_t rank, uint64_t *last_flow)
{
	AUTO_FREE char *track = xasprintf("critical path %zu: %s", rank, subject->name);
	AUTO_VEC step_list path = path_find(graph, subject);
	uint64_t flow = 0;

	vec_foreach(step, &path) {
		const struct perfetto_arg args[] = {
			{ step->stack ? "stack" : NULL, PERFETTO_STACK, .number = step->stack },
			{ step->doubt ? "reason" : NULL, PERFETTO_TEXT,
			  .text = step_doubt_text(step) },
			{ step_is_blocked(step) ? "cause" : NULL, PERFETTO_TEXT,
			  .text = step->wait ? trace_wait_cause_name(step->wait->cause) : NULL },
		};
		struct perfetto_event slice = {
			.track = perfetto_track(
				perfetto, perfetto_thread_track(perfetto, step->thread), track),
			.category = "path",
			.name = step_state_name(step),
			.start_ns = step->start_ns,
			.end_ns = step->start_ns + step->duration_ns,
			.args = args,
			.arg_count = ARRAY_SIZE(args),
			.flow_in = flow,
		};

		flow = step < &vec_last(&path) && step[1].lane != step->lane ? ++*last_flow : 0;
		slice.flow_out = flow;
		perfetto_slice(perfetto, &slice);
	}
}

int perfetto_write_paths(struct perfetto *perfetto, struct source *source, struct error *error)
{
	CLEANUP(explanation_clear) struct explanation explanation = { 0 };
	uint64_t last_flow = FIRST_FLOW;
	int r = explanation_read(&explanation, source, NULL, PATHS, error);

	if (r == -E2BIG) {
		notify(source->notifier, "the critical paths are left out: %s", error->text);
		return 0;
	}
	for (size_t i = 0; r == 0 && i < explanation.subjects.slowest.count; i++)
		write_path(perfetto, &explanation.graph,
			   &explanation.subjects.slowest.items[i].subject, i + 1, &last_flow);
	return r;
}
