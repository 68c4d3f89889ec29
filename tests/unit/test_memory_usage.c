/* What a reader makes of memory mode's records. */
#include "analysis/memory/usage.h"
#include "tests/unit/synthetic_trace.h"
#include "tests/unit/unit.h"

#define STEPS 3
#define STEP_BYTES 4096

static void write_step(struct synthetic_trace *trace, uint32_t pid, uint64_t step, uint32_t flags)
{
	struct trace_event event = { TRACE_MEMORY_ACCOUNT, synthetic_thread(trace, "app", pid, pid),
				     SYNTHETIC_START_NS + step * SYNTHETIC_PERIOD_NS,
				     .memory_account = { pid, flags, step * SYNTHETIC_PERIOD_NS,
							 .resident_bytes = 1 << 20,
							 .allocator = "glibc", .no_heap = "" } };

	trace_write(trace->writer, &event, TRACE_QUEUED);
	event.kind = TRACE_MEMORY;
	for (uint32_t source = 0; source < TRACE_MEMORY_SOURCE_COUNT; source++) {
		event.memory = (struct trace_memory){
			.account = pid,
			.site = source + 1,
			.stack = synthetic_stack(trace, "main;remember;malloc", TRACE_WHOLE),
			.source = source,
			.live_bytes = step * STEP_BYTES,
			.live_count = step,
			.allocated_bytes = 2 * step * STEP_BYTES,
			.allocations = 2 * step,
			.early_bytes = step * STEP_BYTES / 3,
			.late_bytes = 2 * step * STEP_BYTES / 3,
		};
		trace_write(trace->writer, &event, TRACE_QUEUED);
	}
}

static void later_records_replace_earlier_ones(UNUSED void **state)
{
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_MEMORY));
	CLEANUP(source_freep) struct source *source = NULL;
	CLEANUP(usage_clear) struct usage usage = { 0 };
	const struct event_selection all = { 0 };

	for (uint64_t step = 1; step <= STEPS; step++) {
		write_step(&trace, 100, step, 0);
		write_step(&trace, 200, step, step == STEPS ? TRACE_ACCOUNT_ENDED : 0);
	}
	synthetic_finish(&trace, SYNTHETIC_START_NS + (STEPS + 1) * SYNTHETIC_PERIOD_NS);
	synthetic_seed(&trace);
	assert_int_equal(
		source_open((const char *[]){ trace.file.path }, 1, &all, NULL, &source, NULL), 0);
	source_begin(source, MODE_BIT(MODE_MEMORY));
	assert_int_equal(usage_read(&usage, source, NULL), 0);
	assert_int_equal(usage.accounts.count, 2);
	assert_true(!usage.accounts.items[0].is_left_out && usage.accounts.items[1].is_left_out);
	assert_int_equal(usage.sites.count, 2 * TRACE_MEMORY_SOURCE_COUNT);
	vec_foreach(site, &usage.sites) {
		assert_int_equal(site->allocations, 2 * STEPS);
		if (site->account == 0)
			assert_int_equal(site->last.live_bytes, STEPS * STEP_BYTES);
	}
	synthetic_free(&trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(later_records_replace_earlier_ones),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
