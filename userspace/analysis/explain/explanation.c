#include "analysis/explain/explanation.h"

#include "analysis/identity.h"

/* The trace begins a moment before the command is let go. */
static void trim_command(const struct graph *graph, struct subject *command)
{
	const struct trace_reader *reader = graph->sites->source->reader;
	uint64_t first_ns = UINT64_MAX;

	vec_foreach(lane, &graph->lanes)
		if (lane->waits.count && process_of(reader, lane->thread)->is_command)
			first_ns = MIN(first_ns, lane->waits.items[0].run_ns);
	if (first_ns < command->end_ns)
		command->start_ns = MAX(command->start_ns, first_ns);
}

int explanation_read(struct explanation *explanation, struct source *source, const char *function,
		     uint64_t limit, struct error *error)
{
	AUTO_VEC span_list windows = { 0 };
	int r;

	explanation->sites.source = source;
	explanation->graph.sites = &explanation->sites;
	explanation->subjects = (struct subjects){ .function = function, .limit = limit };
	if (!graph_is_possible(source))
		return error_set(error, ENODATA, "the trace has no samples by the wall clock");
	r = subjects_read(&explanation->subjects, source, error);
	if (r < 0)
		return r;
	vec_foreach(slow, &explanation->subjects.slowest) {
		vec_push(&windows, { slow->subject.start_ns, slow->subject.end_ns });
		if (slow->median.name)
			vec_push(&windows, { slow->median.start_ns, slow->median.end_ns });
	}
	r = graph_read(&explanation->graph, &windows, error);
	vec_foreach(slow, &explanation->subjects.slowest)
		if (r == 0 && slow->subject.kind == SUBJECT_COMMAND)
			trim_command(&explanation->graph, &slow->subject);
	return r;
}

void explanation_clear(struct explanation *explanation)
{
	subjects_clear(&explanation->subjects);
	graph_clear(&explanation->graph);
	sites_clear(&explanation->sites);
}
