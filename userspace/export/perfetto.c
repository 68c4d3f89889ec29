/* The Perfetto export: each mode's part, then the marks and counters that they share. */
#include "export/perfetto.h"

#include "export/export.h"
#include "export/perfetto_processes.h"

static void write_crash(struct perfetto *perfetto, const struct trace_event *event)
{
	const struct perfetto_arg args[] = {
		{ "signal", .number = event->crash.signal },
		{ "stack", PERFETTO_STACK, .number = event->crash.stack },
	};
	const struct perfetto_event crash = {
		.track = perfetto_thread_track(perfetto, event->thread)
				 ?: perfetto_track(perfetto, 0, "tracectl"),
		.category = "tracectl",
		.name = "crash",
		.start_ns = event->time_ns,
		.args = args,
		.arg_count = ARRAY_SIZE(args),
	};

	perfetto_instant(perfetto, &crash);
}

static void write_shared_event(struct perfetto *perfetto, const struct trace_event *event)
{
	switch (event->kind) {
	case TRACE_LOST:
		perfetto_mark(
			perfetto, event->time_ns, "events lost",
			(const struct perfetto_arg[]){
				{ "mode", PERFETTO_TEXT, .text = mode_name(event->lost.mode) },
				{ "count", .number = event->lost.count },
			},
			2);
		break;
	case TRACE_NOTICE:
		perfetto_mark(perfetto, event->time_ns, event->notice.text, NULL, 0);
		break;
	case TRACE_GAP:
		perfetto_mark(perfetto, event->time_ns, "probed late",
			      (const struct perfetto_arg[]){
				      { "gap_ns", .number = event->gap.duration_ns },
				      { "pid", .number = event->gap.pid },
				      { "object", PERFETTO_TEXT, .text = event->gap.object },
				      { "reason", PERFETTO_TEXT,
					.text = trace_gap_reason_name(event->gap.reason) },
			      },
			      4);
		break;
	case TRACE_CRASH:
		write_crash(perfetto, event);
		break;
	case TRACE_COUNTER:
		perfetto_counter(perfetto, perfetto_process_track(perfetto, event->thread),
				 event->time_ns, &event->counter);
		break;
	default:
		break;
	}
}

static int write_perfetto(struct source *source, const struct export_modes *modes, FILE *stream,
			  struct error *error)
{
	CLEANUP(perfetto_freep) struct perfetto *perfetto = perfetto_new(source, stream);
	CLEANUP(process_lives_clear) struct process_lives lives = { 0 };
	struct trace_event event;
	int r;

	foreach_mode_in(mode, source_modes(source)) {
		source_begin(source, MODE_BIT(mode));
		r = modes->perfetto[mode] ? modes->perfetto[mode](perfetto, source, error) : 0;
		if (r < 0)
			return r;
	}
	source_begin(source, source_modes(source));
	while ((r = perfetto_next(perfetto, &event, error)) > 0) {
		write_shared_event(perfetto, &event);
		if (trace_kind_mode(event.kind) < 0)
			process_lives_note(&lives, source->reader, &event);
	}
	process_lives_write(&lives, perfetto, source);
	return r;
}

const struct exporter perfetto_exporter = {
	.name = "perfetto", .binary = true, .needs_timeline = true, .write = write_perfetto
};
