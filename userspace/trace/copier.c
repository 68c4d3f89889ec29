#include "trace/copier.h"

#include <semaphore.h>
#include <unistd.h>

#define EVENTS_PER_TICK 1024

int trace_copier_start(struct trace_copier *copier, int fd, const struct trace_header *header,
		       struct error *error)
{
	const struct flush_options flush = { .policy = FLUSH_STREAM,
					     .size = 1 << 20,
					     .buffer_size = 64 << 10,
					     .buffer_max = 256,
					     .sync = SYNC_STOP };

	return trace_writer_new(fd, header, &flush, &copier->writer, error);
}

static void forget_ids(struct trace_copier *copier)
{
	for (int kind = 0; kind < TRACE_DEF_COUNT; kind++)
		vec_free(&copier->ids[kind]);
	if (copier->forget)
		copier->forget(copier->context);
}

void trace_copier_clear(struct trace_copier *copier)
{
	forget_ids(copier);
	trace_writer_free(TAKE(copier->writer));
}

uint32_t trace_copier_id(struct trace_copier *copier, enum trace_definition kind, uint32_t id)
{
	vec_extend(&copier->ids[kind], (size_t)id + 1);
	if (id && !copier->ids[kind].items[id]) {
		uint32_t new_id = copier->define ? copier->define(copier->context, kind, id)
						 : trace_copier_define(copier, kind, id);

		copier->ids[kind].items[id] = new_id;
	}
	return copier->ids[kind].items[id];
}

static void copy_fields(struct trace_copier *copier, const struct trace_schema *schema,
			void *record)
{
	for (size_t i = 0; i < schema->field_count; i++) {
		const struct trace_field *field = &schema->fields[i];
		uint32_t *id = (uint32_t *)((char *)record + field->offset);

		if (field->type == TRACE_FIELD_ID)
			*id = trace_copier_id(copier, field->target, *id);
	}
}

static uint32_t define_stack(struct trace_copier *copier, const struct trace_stack *whole)
{
	uint32_t frames[TRACE_MAX_DEPTH];

	for (const struct trace_stack *stack = whole; stack->depth;
	     stack = trace_stack(copier->reader, stack->parent))
		frames[stack->depth - 1] = trace_copier_id(copier, TRACE_DEF_FRAME, stack->frame);
	return trace_define_stack(copier->writer, frames, whole->depth, whole->partial);
}

uint32_t trace_copier_define(struct trace_copier *copier, enum trace_definition kind, uint32_t id)
{
	const struct trace_reader *reader = copier->reader;
	struct trace_function function;
	struct trace_thread thread;
	struct trace_frame frame;

	switch (kind) {
	case TRACE_DEF_OBJECT:
		return trace_define_object(copier->writer, trace_object(reader, id));
	case TRACE_DEF_FUNCTION:
		function = *trace_function(reader, id);
		copy_fields(copier, trace_definition_schema(kind), &function);
		return trace_define_function(copier->writer, &function);
	case TRACE_DEF_FRAME:
		frame = *trace_frame(reader, id);
		copy_fields(copier, trace_definition_schema(kind), &frame);
		return trace_define_frame(copier->writer, &frame);
	case TRACE_DEF_STACK:
		return define_stack(copier, trace_stack(reader, id));
	case TRACE_DEF_PROCESS:
		return trace_define_process(copier->writer, trace_process(reader, id));
	case TRACE_DEF_THREAD:
		thread = *trace_thread(reader, id);
		copy_fields(copier, trace_definition_schema(kind), &thread);
		return trace_define_thread(copier->writer, &thread);
	default:
		return 0;
	}
}

struct request {
	sem_t answered;
	int result;
	struct error *error;
};

static void answer(void *context, int result, const struct error *error)
{
	struct request *request = context;

	if (result < 0)
		request->result = error_set(request->error, result, "%s", error->text);
	sem_post(&request->answered);
}

static int wait_for(void (*ask)(struct trace_writer *, uint64_t, struct trace_done),
		    struct trace_writer *writer, uint64_t now_ns, struct error *error)
{
	struct request request = { .error = error };

	sem_init(&request.answered, 0, 0);
	ask(writer, now_ns, (struct trace_done){ .call = answer, .context = &request });
	TEMP_FAILURE_RETRY(sem_wait(&request.answered));
	sem_destroy(&request.answered);
	return request.result;
}

static int keep_pace(struct trace_copier *copier, uint64_t now_ns, struct error *error)
{
	int r = trace_writer_tick(copier->writer, now_ns, error);

	if (r == 0 && trace_writer_congested(copier->writer))
		r = wait_for(trace_writer_flush, copier->writer, now_ns, error);
	if (copier->generation != trace_writer_generation(copier->writer))
		forget_ids(copier);
	copier->generation = trace_writer_generation(copier->writer);
	return r;
}

int trace_copier_write(struct trace_copier *copier, const struct trace_event *event,
		       struct error *error)
{
	struct trace_event copy = *event;

	if (copier->event_count++ % EVENTS_PER_TICK == 0) {
		int r = keep_pace(copier, event->time_ns, error);

		if (r < 0)
			return r;
	}
	if (event->kind == TRACE_LOST && event->lost.mode < MODE_COUNT)
		copier->lost[event->lost.mode] += event->lost.count;
	copy.thread = trace_copier_id(copier, TRACE_DEF_THREAD, event->thread);
	copy_fields(copier, trace_event_schema(event->kind), &copy);
	trace_write(copier->writer, &copy, TRACE_QUEUED);
	return 0;
}

int trace_copier_finish(struct trace_copier *copier, uint32_t modes, uint64_t end_ns,
			struct error *error)
{
	const struct trace_summary *summary = trace_reader_summary(copier->reader);

	foreach_mode_in(mode, modes) {
		const struct trace_counts *counts = &summary->mode_counts[mode];

		trace_count_filtered(copier->writer, mode, counts->filtered);
		trace_count_missing(copier->writer, mode,
				    counts->lost - MIN(copier->lost[mode], counts->lost),
				    counts->overwritten);
	}
	return wait_for(summary->sound ? trace_writer_finish : trace_writer_flush, copier->writer,
			end_ns, error);
}
