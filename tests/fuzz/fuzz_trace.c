/*
 * The trace reader. An input that starts like a trace is read as it is. Any other is a list of
 * chunk bodies, which get sound heads and CRCs here so that the fuzzer reaches the records.
 */
#include "base/macros.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/crafted_trace.h"
#include "trace/reader.h"

#include <assert.h>
#include <sys/mman.h>

/* Each body follows a byte of kind, lane and generation, and two of size. */
static void wrap_bodies(int fd, const uint8_t *data, size_t size)
{
	craft_preamble(fd, TRACE_FORMAT_VERSION);
	for (uint32_t sequence = 0; size >= 3 && sequence < 64; sequence++) {
		size_t length = MIN((size_t)(data[1] | data[2] << 8), size - 3);
		struct chunk_head head = {
			.kind = data[0] & 7,
			.lane = data[0] >> 3 & 3,
			.generation = data[0] >> 5,
			.sequence = sequence,
		};

		craft_chunk(fd, head, data + 3, length);
		data += 3 + length;
		size -= 3 + length;
	}
}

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
	AUTO_CLOSE int fd = memfd_create("trace", MFD_CLOEXEC);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	struct trace_event event;

	if (size && data[0] == (uint8_t)TRACE_MAGIC[0])
		write_all(fd, data, size);
	else
		wrap_bodies(fd, data, size);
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
