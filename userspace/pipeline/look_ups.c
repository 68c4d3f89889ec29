/* What a mode asks on the sequencer: the thread, the process and the stack of an event. */
#include "pipeline/state.h"

bool pipeline_remembers(const struct pipeline *pipeline, uint64_t serial)
{
	return idmap_get(&pipeline->history.processes, serial);
}

static struct past_thread *find_thread(struct pipeline *pipeline, uint32_t tid, uint64_t time_ns)
{
	return process_history_thread(&pipeline->history, tid, time_ns,
				      tid == pipeline->current_tid);
}

struct process *pipeline_process(struct pipeline *pipeline, uint32_t tid, uint64_t time_ns)
{
	struct past_thread *thread = find_thread(pipeline, tid, time_ns);

	return thread ? thread->owner->process : NULL;
}

bool pipeline_before_command(const struct pipeline *pipeline)
{
	return pipeline->config.target->command_path && !pipeline->seen_exec;
}

const struct address_space *pipeline_space(struct pipeline *pipeline, const struct process *process)
{
	CLEANUP(space_span_release) struct space_span span;

	/* The history keeps the space at least until the next collection. */
	space_history_find(pipeline->stacks.sources.spaces, process->pid, pipeline->decoded_ns,
			   &span);
	return span.process == process ? span.space : NULL;
}

uint32_t pipeline_thread(struct pipeline *pipeline, uint32_t tid, uint64_t time_ns)
{
	struct past_thread *thread = find_thread(pipeline, tid, time_ns);

	return thread ? process_history_define(thread, pipeline->stacks.writer) : 0;
}

uint32_t pipeline_exiting_thread(struct pipeline *pipeline, uint32_t tid, uint64_t time_ns)
{
	struct past_thread *thread = process_history_thread(&pipeline->history, tid, time_ns, true);

	return thread ? process_history_define(thread, pipeline->stacks.writer) : 0;
}

const struct resolved_stack *pipeline_resolved_stack(const struct pipeline *pipeline,
						     const struct event_header *event, size_t size)
{
	const struct pipeline_config *config = &pipeline->config;
	size_t offset = config->stack_offset ? config->stack_offset(config->context, event) : size;

	return offset < size ? (const void *)((const char *)event + offset) : NULL;
}

uint32_t pipeline_stack(struct pipeline *pipeline, const struct event_header *event, size_t size)
{
	const struct resolved_stack *stack = pipeline_resolved_stack(pipeline, event, size);

	return stack ? stacks_define(&pipeline->stacks, stack, event->time_ns) : 0;
}

struct stacks *pipeline_stacks(struct pipeline *pipeline)
{
	return &pipeline->stacks;
}

uint32_t pipeline_function(struct pipeline *pipeline, struct mapped_file *file,
			   const struct symbol *symbol)
{
	return namer_function(pipeline->stacks.namer, file, symbol);
}
