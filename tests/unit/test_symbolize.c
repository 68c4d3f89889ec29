#include "tests/unit/unit.h"

#include "binary/symbols/symbolize.h"
#include "tests/unit/synthetic_trace.h"
#include "trace/schema.h"

/* Enough names to make the writer start new generations. */
#define ROUNDS 40000

static uint32_t some_id(struct synthetic_trace *trace, enum trace_definition kind, const char *name)
{
	switch (kind) {
	case TRACE_DEF_FUNCTION:
		return synthetic_function(trace, name);
	case TRACE_DEF_STACK:
		return synthetic_stack(trace, name, TRACE_PARTIAL_BAD_RULE);
	case TRACE_DEF_THREAD:
		return synthetic_thread(trace, name, 7, 8);
	default:
		return 0;
	}
}

/* Fills in every field that the schema has, so that a new one is tested too. */
static void write_event(struct synthetic_trace *trace, uint32_t kind, uint64_t round)
{
	static char name[2000];
	const struct trace_schema *schema = trace_event_schema(kind);
	struct trace_event event = { .kind = kind, .time_ns = SYNTHETIC_START_NS + round };

	snprintf(name, sizeof(name), "%01900lu", round);
	event.thread = synthetic_thread(trace, "thread", 1, 1 + round % 5);
	for (size_t i = 0; i < schema->field_count; i++) {
		const struct trace_field *field = &schema->fields[i];
		void *place = (char *)&event + field->offset;

		if (field->type == TRACE_FIELD_ID)
			*(uint32_t *)place = some_id(trace, field->target, name);
		else if (field->type == TRACE_FIELD_TEXT)
			*(const char **)place = name;
		else if (field->type == TRACE_FIELD_NUMBERS)
			*(struct trace_numbers *)place = (struct trace_numbers){ &round, 1 };
		else
			*(uint32_t *)place = (round + i) % 3;
	}
	trace_write(trace->writer, &event, TRACE_QUEUED);
}

static const char *name_of(const struct trace_reader *reader, enum trace_definition kind,
			   uint32_t id)
{
	if (kind == TRACE_DEF_THREAD)
		return trace_thread(reader, id)->name;
	if (kind == TRACE_DEF_STACK)
		id = trace_frame(reader, trace_stack(reader, id)->frame)->function;
	return trace_function(reader, id)->name;
}

static void assert_same_field(const struct trace_field *field,
			      struct trace_reader *const readers[2],
			      const struct trace_event events[2])
{
	if (field->type == TRACE_FIELD_ID)
		assert_string_equal(
			name_of(readers[0], field->target, trace_field_number(field, &events[0])),
			name_of(readers[1], field->target, trace_field_number(field, &events[1])));
	else if (field->type == TRACE_FIELD_TEXT)
		assert_string_equal(trace_field_text(field, &events[0]),
				    trace_field_text(field, &events[1]));
	else if (field->type == TRACE_FIELD_NUMBERS)
		assert_int_equal(trace_field_numbers(field, &events[0])->items[0],
				 trace_field_numbers(field, &events[1])->items[0]);
	else
		assert_int_equal(trace_field_number(field, &events[0]),
				 trace_field_number(field, &events[1]));
}

static void assert_same_events(struct trace_reader *const readers[2])
{
	struct trace_event events[2];

	for (int i = 0; i < ROUNDS; i++) {
		const struct trace_schema *schema;

		assert_int_equal(trace_reader_next(readers[0], &events[0], NULL), 1);
		assert_int_equal(trace_reader_next(readers[1], &events[1], NULL), 1);
		assert_int_equal(events[0].kind, events[1].kind);
		assert_int_equal(events[0].time_ns, events[1].time_ns);
		assert_int_equal(trace_thread(readers[0], events[0].thread)->tid,
				 trace_thread(readers[1], events[1].thread)->tid);
		schema = trace_event_schema(events[0].kind);
		for (size_t field = 0; field < schema->field_count; field++)
			assert_same_field(&schema->fields[field], readers, events);
	}
	assert_int_equal(trace_reader_next(readers[0], &events[0], NULL), 0);
	assert_int_equal(trace_reader_next(readers[1], &events[1], NULL), 0);
}

static void every_kind_of_event_and_every_count_is_kept(UNUSED void **state)
{
	struct synthetic_trace trace = synthetic_begin_with(NULL, NULL);
	CLEANUP(debug_store_freep) struct debug_store *store = NULL;
	CLEANUP(trace_reader_freep) struct trace_reader *copy = NULL;
	struct memory_file file = memory_file_new();
	AUTO_VEC symbolize_report report = { 0 };
	const struct trace_summary *before, *after;

	for (uint64_t round = 0; round < ROUNDS; round++)
		write_event(&trace, 1 + round % (TRACE_KIND_COUNT - 1), round);
	trace_count_filtered(trace.writer, MODE_CALLS, 11);
	trace_count_missing(trace.writer, MODE_GPU, 22, 33);
	synthetic_finish(&trace, 2 * SYNTHETIC_START_NS);

	unsetenv("DEBUGINFOD_URLS");
	assert_int_equal(debug_store_new(NULL, 0, NULL, &store, NULL), 0);
	assert_int_equal(symbolize(trace.reader, store, NULL, dup(file.fd), &report, NULL), 0);
	assert_int_equal(trace_reader_open(&(const char *){ file.path }, 1, NULL, &copy, NULL), 0);
	trace_reader_rewind(trace.reader);
	assert_same_events((struct trace_reader *[]){ trace.reader, copy });

	before = trace_reader_summary(trace.reader);
	after = trace_reader_summary(copy);
	assert_true(after->complete && after->counts.lost > 22 && after->counts.overwritten == 33);
	assert_int_equal(after->duration_ns, before->duration_ns);
	assert_memory_equal(after->mode_counts, before->mode_counts, sizeof(after->mode_counts));
	synthetic_free(&trace);
	close(file.fd);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_of_event_and_every_count_is_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
