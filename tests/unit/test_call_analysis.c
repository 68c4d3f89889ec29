/* Figures, stacks and lists from traces of calls that no well-behaved capture would make. */
#include "analysis/calls/figures.h"
#include "analysis/calls/list.h"
#include "analysis/profile.h"
#include "base/alloc.h"
#include "base/text.h"
#include "tests/unit/synthetic_trace.h"
#include "tests/unit/unit.h"

struct fixture {
	struct synthetic_trace trace;
	struct event_selection selection;
	struct source *source;
	uint32_t thread;
};

static int set_up(void **state)
{
	struct fixture *fixture = *state = xcalloc(1, sizeof(*fixture));

	fixture->trace = synthetic_begin(MODE_BIT(MODE_CALLS));
	fixture->thread = synthetic_thread(&fixture->trace, "program", 1, 1);
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	source_free(fixture->source);
	synthetic_free(&fixture->trace);
	free(fixture);
	return 0;
}

static void call(struct fixture *fixture, const char *name, uint32_t depth, uint64_t start,
		 uint64_t end, uint64_t self)
{
	struct trace_event event = { .kind = TRACE_CALL,
				     .thread = fixture->thread,
				     .time_ns = SYNTHETIC_START_NS + end,
				     .call = { .function =
						       synthetic_function(&fixture->trace, name),
					       .depth = depth,
					       .duration_ns = end - start,
					       .self_ns = self } };

	trace_write(fixture->trace.writer, &event, TRACE_QUEUED);
}

static void stats(struct fixture *fixture, const char *name, enum trace_stats_scope scope,
		  uint64_t count)
{
	const uint64_t pairs[] = { 10, count };
	struct trace_event event = {
		.kind = TRACE_CALL_STATS,
		.thread = scope == TRACE_STATS_FILE ? 0 : fixture->thread,
		.time_ns = SYNTHETIC_START_NS + 1000,
		.call_stats = { .function = synthetic_function(&fixture->trace, name),
				.scope = scope,
				.total_ns = 10 * count,
				.self_ns = 10 * count,
				.histogram = { pairs, ARRAY_SIZE(pairs) } },
	};

	trace_write(fixture->trace.writer, &event, TRACE_QUEUED);
}

static struct source *finish(struct fixture *fixture)
{
	const char *path = fixture->trace.file.path;

	synthetic_finish(&fixture->trace, SYNTHETIC_START_NS + 1000000);
	assert_int_equal(source_open(&path, 1, &fixture->selection, NULL, &fixture->source, NULL),
			 0);
	return fixture->source;
}

static bool node_is(const struct profile *profile, uint32_t id, const char *path)
{
	AUTO_FREE char *text = xstrdup("");

	for (; id; id = profile_node(profile, id)->parent) {
		AUTO_FREE char *inner = text;

		text = xasprintf(";%s%s",
				 profile->symbols.items[profile_node(profile, id)->symbol].name,
				 inner);
	}
	return *text && streq(text + 1, path);
}

static uint64_t weight_of(const struct profile *profile, const char *path)
{
	uint64_t ns = 0;

	vec_foreach(entry, &profile->entries)
		ns += node_is(profile, entry->node, path) ? entry->value : 0;
	return ns;
}

static void stacks_show_where_callers_are_missing(void **state)
{
	CLEANUP(profile_freep) struct profile *profile = NULL;
	struct fixture *fixture = *state;

	call(fixture, "early", 1, 0, 5, 5);
	call(fixture, "not its caller", 0, 6, 7, 1);
	call(fixture, "leaf", 2, 11, 12, 1);
	call(fixture, "middle", 1, 10, 14, 3);
	call(fixture, "leaf", 2, 21, 23, 2);
	call(fixture, "middle", 1, 20, 26, 4);
	call(fixture, "leaf", 3, 30, 37, 7);
	call(fixture, "top", 0, 8, 50, 20);
	call(fixture, "late", 4, 60, 69, 9);
	stats(fixture, "leaf", TRACE_STATS_UNRECORDED, 3);
	assert_int_equal(profile_build(finish(fixture), &calls_profile, &profile, NULL), 0);
	assert_int_equal(weight_of(profile, "[partial];late"), 9);
	assert_int_equal(weight_of(profile, "[partial];early"), 5);
	assert_int_equal(weight_of(profile, "top"), 20);
	assert_int_equal(weight_of(profile, "top;middle"), 7);
	assert_int_equal(weight_of(profile, "top;middle;leaf"), 3);
	assert_int_equal(weight_of(profile, "top;[unrecorded];leaf"), 7);
	assert_int_equal(weight_of(profile, "[short calls];leaf"), 30);
}

static void a_stack_too_deep_keeps_its_time(void **state)
{
	CLEANUP(profile_freep) struct profile *profile = NULL;
	const uint32_t deepest = 60000;
	struct fixture *fixture = *state;

	for (uint32_t depth = deepest; depth--;)
		call(fixture, "recurse", depth, depth, 2 * deepest - depth, 2);
	assert_int_equal(profile_build(finish(fixture), &calls_profile, &profile, NULL), 0);
	assert_int_equal(profile_node_count(profile), TRACE_MAX_DEPTH + 1);
	assert_int_equal(weight_sum(profile_total(profile)), 2 * deepest);
}

static void a_files_sum_stands_for_its_parts(void **state)
{
	CLEANUP(call_figures_clear) struct call_figures whole = { 0 };
	CLEANUP(call_figures_clear) struct call_figures by_thread = { 0 };
	struct fixture *fixture = *state;

	call(fixture, "summed", 0, 0, 10, 10);
	call(fixture, "torn", 0, 20, 30, 10);
	stats(fixture, "summed", TRACE_STATS_UNRECORDED, 2);
	stats(fixture, "torn", TRACE_STATS_UNRECORDED, 4);
	stats(fixture, "summed", TRACE_STATS_FILE, 50);
	assert_int_equal(call_figures_read(&whole, finish(fixture), false, NULL), 0);
	call_figures_sort(&whole, call_sort_key("Calls"));
	assert_int_equal(call_row_calls(&whole.rows.items[0]), 50);
	assert_int_equal(whole.rows.items[0].recorded, 1);
	assert_int_equal(call_row_calls(&whole.rows.items[1]), 5);

	source_begin(fixture->source, MODE_BIT(MODE_CALLS));
	assert_int_equal(call_figures_read(&by_thread, fixture->source, true, NULL), 0);
	call_figures_sort(&by_thread, call_sort_key("name"));
	assert_int_equal(call_row_calls(&by_thread.rows.items[0]), 3);
}

static void the_list_keeps_a_caller_that_ends_last(void **state)
{
	struct fixture *fixture = *state;
	CLEANUP(call_list_clear) struct call_list list = { .limit = 3 };

	for (uint64_t i = 1; i <= 100; i++)
		call(fixture, "inner", 1, 10 * i, 10 * i + 5, 5);
	call(fixture, "outer", 0, 1, 2000, 1);
	assert_int_equal(call_list_read(&list, finish(fixture), NULL), 0);
	assert_int_equal(list.omitted, 98);
	assert_int_equal(list.calls.items[0].call.depth, 0);
	assert_int_equal(list.calls.items[2].start_ns, SYNTHETIC_START_NS + 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(stacks_show_where_callers_are_missing, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(a_stack_too_deep_keeps_its_time, set_up, tear_down),
		cmocka_unit_test_setup_teardown(a_files_sum_stands_for_its_parts, set_up,
						tear_down),
		cmocka_unit_test_setup_teardown(the_list_keeps_a_caller_that_ends_last, set_up,
						tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
