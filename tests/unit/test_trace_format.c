#include "tests/unit/synthetic_trace.h"
#include "tests/unit/unit.h"

static void a_sample_reads_back(UNUSED void **state)
{
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_SAMPLING));
	struct trace_reader *reader;
	struct trace_event event;

	synthetic_sample(&trace, synthetic_thread(&trace, "app", 7, 8), 2000000000, "main;work");
	reader = synthetic_finish(&trace, 3000000000);
	assert_int_equal(trace_reader_next(reader, &event, NULL), 1);
	assert_int_equal(event.time_ns, 2000000000);
	assert_int_equal(trace_thread(reader, event.thread)->tid, 8);
	assert_string_equal(
		trace_function_name(
			reader, trace_frame(reader, trace_stack(reader, event.sample.stack)->frame)
					->function),
		"work");
	assert_int_equal(trace_reader_next(reader, &event, NULL), 0);
	assert_true(trace_reader_summary(reader)->complete);
	assert_int_equal(trace_reader_summary(reader)->duration_ns, 2000000000);
	synthetic_free(&trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_sample_reads_back),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
