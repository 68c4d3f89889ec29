/* The limits of docs/limits.md and of its links that need no capture, at and past each. */
#include "analysis/gaps.h"
#include "analysis/gpu/idle.h"
#include "base/alloc.h"
#include "binary/elf/debug_file.h"
#include "binary/unwind/call_index.h"
#include "binary/unwind/infer_frames.h"
#include "modes/gpu/rocm/kfd_messages.h"
#include "tests/unit/fixture.h"
#include "tests/unit/synthetic_trace.h"
#include "tests/unit/unit.h"

#include <sys/resource.h>

#define CPU_SECONDS 120
#define SPARE 16

static void gaps_past_the_most_are_only_counted(UNUSED void **state)
{
	CLEANUP(gap_list_clear) struct gap_list list = { 0 };

	for (uint32_t pid = 1; pid <= GAPS_MAX_LISTED + 1; pid++) {
		gap_list_add(&list, &(struct trace_event){ .kind = TRACE_GAP,
							   .gap = { .pid = pid, .object = "a" } });
		assert_int_equal(list.count, pid);
		assert_int_equal(list.gaps.count, MIN(pid, GAPS_MAX_LISTED));
	}
}

/* A program whose code is only these lines of assembly. */
static struct binary *assemble(const char *lines, size_t number)
{
	shell("echo '.globl _start; _start: number = %zu; %s' |"
	      "gcc -nostdlib -static -x assembler - -o program",
	      number, lines);
	return fixture_open("program");
}

static uint32_t start_of_code(const struct binary *binary)
{
	AUTO_VEC code_ranges code = { 0 };

	code_ranges_of_file(binary->file, &code);
	assert_int_equal(code.count, 1);
	return code.items[0].offset;
}

static void calls_are_indexed_up_to_a_size_of_code(UNUSED void **state)
{
	for (size_t size = CALL_INDEX_MAX_CODE; size <= CALL_INDEX_MAX_CODE + 1; size++) {
		CLEANUP(binary_freep)
		struct binary *binary = assemble(".fill number - 5, 1, 0x90; call _start", size);
		CLEANUP(call_index_clear) struct call_index index = { 0 };
		uint64_t end = start_of_code(binary) + size;

		call_index_build(binary->file, &index);
		assert_true(call_index_may_follow_call(&index, end));
		assert_int_equal(call_index_may_follow_call(&index, end - 10),
				 size > CALL_INDEX_MAX_CODE);
	}
}

/* Where the last rule that is inferred for those gaps ends. */
static uint32_t end_of_rules(const struct binary *binary, const code_ranges *gaps)
{
	struct inferred_unwind found = { 0 };
	uint32_t end = 0;

	infer_file(binary->file, gaps, &found);
	vec_foreach(range, &found.ranges)
		end = MAX(end, range->offset + range->size);
	vec_free(&found.ranges);
	vec_free(&found.functions);
	return end;
}

static void rules_are_inferred_for_the_first_gaps(UNUSED void **state)
{
	const uint32_t apart = 16, size = 3;
	CLEANUP(binary_freep)
	struct binary *binary = assemble(
		".rept number; .balign 16; push %rbx; pop %rbx; ret; .endr", INFER_MAX_GAPS + 1);
	uint32_t start = start_of_code(binary);
	AUTO_VEC code_ranges gaps = { 0 };

	for (uint32_t i = 0; i <= INFER_MAX_GAPS; i++)
		vec_push(&gaps, { start + i * apart, size });
	assert_int_equal(end_of_rules(binary, &gaps), start + (INFER_MAX_GAPS - 1) * apart + size);
}

static void rules_are_inferred_for_the_first_bytes(UNUSED void **state)
{
	CLEANUP(binary_freep)
	struct binary *binary = assemble("push %rbx; pop %rbx; ret; .fill number, 1, 0xcc", 13);
	uint32_t start = start_of_code(binary), size = 3;

	/* The first gap lies past the file's end, and so costs nothing but the budget. */
	for (uint32_t left = 0; left <= size; left += size) {
		struct code_range gaps[] = { { 1 << 20, INFER_MAX_BYTES - left }, { start, size } };

		assert_int_equal(end_of_rules(binary, &(code_ranges){ .items = gaps, .count = 2 }),
				 left ? start + size : 0);
	}
}

/* Whether the rules of a program that is one function reach its end. */
static bool is_inferred_whole(const char *lines, size_t number)
{
	CLEANUP(binary_freep) struct binary *binary = assemble(lines, number);
	AUTO_VEC code_ranges code = { 0 };

	code_ranges_of_file(binary->file, &code);
	return end_of_rules(binary, &code) == code.items[0].offset + code.items[0].size;
}

static void rules_are_inferred_for_the_first_instructions_of_a_batch(UNUSED void **state)
{
	const char *lines = "call f; hlt; f: push %rbx; .fill number - 5, 1, 0x99; pop %rbx; ret";

	assert_true(is_inferred_whole(lines, 2 << 20));
	assert_false(is_inferred_whole(lines, (2 << 20) + 1));
}

/* Each branch has an exit of its own, which waits until all the branches have been seen. */
static void a_function_with_too_many_open_branches_gets_no_rules(UNUSED void **state)
{
	const char *lines = "push %rbx; at = 0; .rept number; jz exits + at; at = at + 2; .endr;"
			    "pop %rbx; ret; exits: .rept number; pop %rbx; ret; .endr";

	assert_true(is_inferred_whole(lines, 16384));
	assert_false(is_inferred_whole(lines, 16385));
}

/* Whether a function is still inferred once there are so many results. Those are never touched. */
static bool infers_after(const struct binary *binary, size_t functions, size_t ranges)
{
	struct code_range gap = { start_of_code(binary), 3 };
	struct inferred_unwind found = {
		.ranges = { xcalloc(ranges + SPARE, sizeof(struct inferred_range)), ranges,
			    ranges + SPARE },
		.functions = { xcalloc(functions + SPARE, sizeof(gap)), functions,
			       functions + SPARE },
	};
	bool has_inferred;

	infer_file(binary->file, &(code_ranges){ .items = &gap, .count = 1 }, &found);
	has_inferred = found.ranges.count > ranges;
	vec_free(&found.ranges);
	vec_free(&found.functions);
	return has_inferred;
}

static void inference_ends_at_the_most_functions_or_rules(UNUSED void **state)
{
	CLEANUP(binary_freep) struct binary *binary = assemble("push %rbx; pop %rbx; ret", 0);

	assert_true(infers_after(binary, INFER_MAX_FUNCTIONS - 1, INFER_MAX_RANGES - 1));
	assert_false(infers_after(binary, INFER_MAX_FUNCTIONS, 0));
	assert_false(infers_after(binary, 0, INFER_MAX_RANGES));
}

static void starts_past_the_most_that_have_not_ended_are_forgotten(UNUSED void **state)
{
	for (int count = KFD_MAX_UNENDED; count <= KFD_MAX_UNENDED + 1; count++) {
		CLEANUP(kfd_messages_clear) struct kfd_messages messages = { 0 };
		struct kfd_happening got;
		char line[64];

		for (int page = 0; page < count; page++) {
			snprintf(line, sizeof(line), "7 1000 -42 @%x(c822) W", page);
			kfd_messages_add(&messages, 0, line, 0, &got);
		}
		assert_true(kfd_messages_add(&messages, 0, "8 1600 -42 @0(c822) M", 0, &got));
		assert_int_equal(got.gpu.duration_ns, count > KFD_MAX_UNENDED ? 0 : 600);
	}
}

static void count_untimed(void *count, const struct gpu_dispatch *dispatch)
{
	*(size_t *)count += !dispatch->start_ns && !dispatch->is_in_batch;
}

static void launches_past_the_most_that_await_a_stamp_are_given_up(UNUSED void **state)
{
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_GPU));
	struct trace_event event = { TRACE_GPU_DISPATCH, synthetic_thread(&trace, "train", 7, 7),
				     SYNTHETIC_START_NS, .gpu_dispatch.flags = TRACE_GPU_ORDERED };
	size_t untimed = 0;
	struct gpu_dispatcher dispatcher = { .sink = { count_untimed, .context = &untimed } };

	trace_write(trace.writer, &event, TRACE_QUEUED);
	dispatcher.reader = synthetic_finish(&trace, SYNTHETIC_START_NS + 1);
	assert_int_equal(trace_reader_next(trace.reader, &event, NULL), 1);
	/* Their queue counts as one. */
	for (; event.gpu_dispatch.packet < GPU_MAX_OPEN_DISPATCHES; event.gpu_dispatch.packet++) {
		assert_int_equal(untimed, 0);
		gpu_dispatcher_add(&dispatcher, &event);
	}
	assert_int_equal(untimed, GPU_MAX_OPEN_DISPATCHES - 1);
	gpu_dispatcher_finish(&dispatcher, SYNTHETIC_START_NS + 1);
	assert_int_equal(untimed, GPU_MAX_OPEN_DISPATCHES);
	gpu_dispatcher_clear(&dispatcher);
	synthetic_free(&trace);
}

static void idle_time_is_found_among_the_first_kernels(UNUSED void **state)
{
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_GPU));
	CLEANUP(source_freep) struct source *source = NULL;
	CLEANUP(gpu_idle_clear) struct gpu_idle idle = { 0 };
	const struct event_selection all = { 0 };

	synthetic_finish(&trace, 2 * SYNTHETIC_START_NS);
	assert_int_equal(
		source_open((const char *[]){ trace.file.path }, 1, &all, NULL, &source, NULL), 0);
	source_begin(source, MODE_BIT(MODE_GPU));
	idle.source = source;
	for (uint64_t i = 0; i <= GPU_MAX_BUSY_SPANS; i++) {
		assert_false(idle.is_cut);
		gpu_idle_add_busy(&idle, SYNTHETIC_START_NS + 2 * i, SYNTHETIC_START_NS + 2 * i + 1,
				  NULL);
	}
	assert_true(idle.is_cut);
	assert_int_equal(idle.busy.count, GPU_MAX_BUSY_SPANS);
	synthetic_free(&trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(gaps_past_the_most_are_only_counted),
		SCRATCH_TEST(calls_are_indexed_up_to_a_size_of_code),
		SCRATCH_TEST(rules_are_inferred_for_the_first_gaps),
		SCRATCH_TEST(rules_are_inferred_for_the_first_bytes),
		SCRATCH_TEST(rules_are_inferred_for_the_first_instructions_of_a_batch),
		SCRATCH_TEST(a_function_with_too_many_open_branches_gets_no_rules),
		SCRATCH_TEST(inference_ends_at_the_most_functions_or_rules),
		cmocka_unit_test(starts_past_the_most_that_have_not_ended_are_forgotten),
		cmocka_unit_test(launches_past_the_most_that_await_a_stamp_are_given_up),
		cmocka_unit_test(idle_time_is_found_among_the_first_kernels),
	};

	setrlimit(RLIMIT_CPU, &(struct rlimit){ CPU_SECONDS, CPU_SECONDS });
	return cmocka_run_group_tests(tests, NULL, NULL);
}
