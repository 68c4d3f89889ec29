#include "analysis/double_count.h"

#include "analysis/identity.h"

static uint64_t end_of(const struct trace_reader *reader, uint32_t file)
{
	return file ? trace_reader_file_span(reader, file - 1).end_ns : 0;
}

/* Not by its start or its name, which two captures may have learnt differently. */
static struct process_files *files_of(struct double_count_watch *watch,
				      const struct trace_process *process, enum mode mode)
{
	const uint64_t key[] = { (uintptr_t)process->host, process->pid, mode };
	uint32_t id = intern_add(&watch->keys, key, sizeof(key));

	vec_extend(&watch->processes, id);
	return &watch->processes.items[id - 1];
}

void double_count_watch_add(struct double_count_watch *watch, const struct trace_reader *reader,
			    const struct trace_event *event, const struct notifier *notifier)
{
	const struct trace_schema *schema = trace_event_schema(event->kind);
	uint32_t file = trace_reader_current_file(reader) + 1, *seen;
	const struct trace_process *process;
	struct process_files *files;

	if (!event->thread || !schema->counted || watch->warned)
		return;
	vec_extend(&watch->threads, (size_t)event->thread + 1);
	seen = &watch->threads.items[event->thread].by_mode[schema->mode];
	if (*seen == file)
		return;
	*seen = file;
	process = process_of(reader, event->thread);
	files = files_of(watch, process, schema->mode);
	if (files->latest != file && end_of(reader, files->latest) > end_of(reader, files->longest))
		files->longest = files->latest;
	files->latest = file;
	/* The reader itself warns of two files of one capture. */
	if (event->time_ns >= end_of(reader, files->longest) ||
	    trace_reader_same_capture(reader, files->longest - 1, file - 1))
		return;
	watch->warned = true;
	notify(notifier,
	       "%s and %s both recorded %s (pid %u) at the same time, so the events that they "
	       "share count twice; read one capture at a time",
	       trace_reader_path(reader, files->longest - 1), trace_reader_path(reader, file - 1),
	       process->name, process->pid);
}

void double_count_watch_clear(struct double_count_watch *watch)
{
	vec_free(&watch->threads);
	intern_clear(&watch->keys);
	vec_free(&watch->processes);
}
