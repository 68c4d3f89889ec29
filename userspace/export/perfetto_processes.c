#include "export/perfetto_processes.h"

#include "analysis/identity.h"
#include "base/alloc.h"
#include "trace/command_line.h"

struct process_life {
	uint32_t thread; /* of its last program */
	uint64_t first_ns, exit_ns;
};

void process_lives_note(struct process_lives *lives, const struct trace_reader *reader,
			const struct trace_event *event)
{
	const struct trace_process *process = process_of(reader, event->thread);
	uint64_t key = process_key(process), id = idmap_get(&lives->by_key, key);

	/* Older releases recorded neither parents nor ends. */
	if (!process->parent && !*process->command)
		return;
	if (!id) {
		vec_push(&lives->lives, { .first_ns = event->time_ns });
		id = lives->lives.count;
		idmap_set(&lives->by_key, key, id);
	}
	lives->lives.items[id - 1].thread = event->thread;
	if (event->kind == TRACE_EXIT)
		lives->lives.items[id - 1].exit_ns = event->time_ns;
}

void process_lives_write(const struct process_lives *lives, struct perfetto *perfetto,
			 const struct source *source)
{
	struct span span = source_span(source);

	vec_foreach(life, &lives->lives) {
		const struct trace_process *process = process_of(source->reader, life->thread);
		AUTO_FREE char *command = command_line_text(process->command);
		uint64_t start_ns = MIN(MAX(process->start_ns, span.start_ns), life->first_ns);
		const struct perfetto_arg args[] = {
			{ *command ? "command" : NULL, PERFETTO_TEXT, .text = command },
			{ "parent", .number = process->parent },
			{ life->exit_ns ? NULL : "unfinished", PERFETTO_BOOL, .number = true },
		};

		perfetto_slice(
			perfetto,
			&(struct perfetto_event){
				.track = perfetto_track(
					perfetto, perfetto_process_track(perfetto, life->thread),
					"process"),
				.category = "process",
				.name = *command ? command : process->name,
				.start_ns = start_ns,
				.end_ns = MAX(life->exit_ns ?: span.end_ns, start_ns),
				.args = args,
				.arg_count = ARRAY_SIZE(args),
			});
	}
}

void process_lives_clear(struct process_lives *lives)
{
	vec_free(&lives->lives);
	idmap_clear(&lives->by_key);
}
