/* The trace reader. */
#include "base/alloc.h"
#include "base/macros.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/trace_input.h"
#include "trace/reader.h"
#include "trace/schema.h"

#include <assert.h>

static void walk_stack(const struct trace_reader *reader, const struct trace_stack *stack)
{
	assert(stack->depth <= TRACE_MAX_DEPTH && stack->partial < TRACE_PARTIAL_COUNT);
	for (uint32_t depth = stack->depth; depth; depth--) {
		assert(stack->frame && stack->parent);
		assert(*trace_function_name(reader, trace_frame(reader, stack->frame)->function));
		stack = trace_stack(reader, stack->parent);
		assert(stack->depth == depth - 1);
	}
	assert(!stack->frame && !stack->parent);
}

/* Touches all that a record refers to. */
static void walk(const struct trace_reader *reader, const struct trace_schema *schema,
		 const void *record)
{
	for (size_t i = 0; i < schema->field_count; i++) {
		const struct trace_field *field = &schema->fields[i];

		if (field->type == TRACE_FIELD_TEXT)
			assert(strlen(trace_field_text(field, record)) <= TRACE_MAX_TEXT);
		else if (field->type == TRACE_FIELD_NUMBERS)
			assert(trace_field_numbers(field, record)->count <= TRACE_MAX_NUMBERS);
		else if (field->target == TRACE_DEF_STACK)
			walk_stack(reader, trace_stack(reader, trace_field_number(field, record)));
		else if (field->type == TRACE_FIELD_ID)
			walk(reader, trace_definition_schema(field->target),
			     trace_definition(reader, field->target,
					      trace_field_number(field, record)));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(trace_reader_freep) struct trace_reader *reader = NULL;
	AUTO_CLOSE int fd = trace_input_open(data, size);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	struct trace_event event;

	if (trace_reader_open((const char *[]){ path }, 1, NULL, &reader, NULL) < 0)
		return 0;
	while (trace_reader_next(reader, &event, NULL) > 0) {
		walk(reader, trace_event_schema(event.kind), &event);
		walk(reader, trace_definition_schema(TRACE_DEF_THREAD),
		     trace_thread(reader, event.thread));
	}
	trace_reader_end_ns(reader);
	return 0;
}
