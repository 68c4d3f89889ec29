#include "stacks/interleave.h"
#include "tests/unit/unit.h"

#include <stdio.h>

#define BOUNDARY(address)                 \
	{                                 \
		RUNTIME_BOUNDARY, address \
	}

/*
 * Native frames are written as their index, and interpreted ones as the letter that is their code.
 */
static void assert_mixed(const struct walk_frames *native, const struct interpreted *interpreted,
			 const char *expected)
{
	AUTO_VEC mixed_list mixed = { 0 };
	char text[32] = "", *out = text;

	interleave(native, interpreted, &mixed);
	vec_foreach(frame, &mixed)
		*out++ = (char)(frame->interpreted ? interpreted->frames[frame->index].code
						   : '0' + (uint64_t)frame->index);
	assert_string_equal(text, expected);
}

static void assert_order(const uint32_t *pointers, size_t native_count,
			 const struct runtime_frame *frames, size_t count, enum stack_end end,
			 const char *expected)
{
	struct walk_frames native = { .count = native_count };

	memcpy(native.stack_pointers, pointers, native_count * sizeof(*pointers));
	assert_mixed(&native,
		     &(struct interpreted){ .stack = { .frame_count = count, .end = end },
					    .frames = frames },
		     expected);
}

static const uint32_t plain[] = { 100, 200, 300, 400, 500 };
static const struct runtime_frame two_calls[] = {
	{ 'c', 0 }, BOUNDARY(250), { 'b', 0 }, { 'a', 0 }, BOUNDARY(400),
};

static void groups_follow_the_frames_that_hold_them(UNUSED void **state)
{
	assert_order(plain, 5, two_calls, 5, STACK_WHOLE, "43ab21c0");
	assert_order(plain, 5, NULL, 0, STACK_WHOLE, "43210");
}

static void a_partial_native_stack_keeps_all_groups(UNUSED void **state)
{
	assert_order(plain, 3, two_calls, 5, STACK_WHOLE, "ab21c0");
	assert_order(plain, 0, two_calls, 5, STACK_WHOLE, "abc");
}

static void a_cut_chain_cuts_the_native_frames_too(UNUSED void **state)
{
	assert_order(plain, 5, two_calls, 5, STACK_TOO_DEEP, "ab21c0");
	assert_order(plain, 5, two_calls, 4, STACK_UNREADABLE, "c0");
	assert_order(plain, 5, two_calls, 1, STACK_UNREADABLE, "43210");
}

static void addresses_may_wrap_or_jump_to_another_stack(UNUSED void **state)
{
	assert_order((uint32_t[]){ -200, -100, 300, 400, 500 }, 5, two_calls, 5, STACK_WHOLE,
		     "43ab21c0");
	assert_order((uint32_t[]){ 200, 300, 1 << 30, 400, 500 }, 5, two_calls, 5, STACK_WHOLE,
		     "43ab210c");
}

static void generated_frames_follow_a_caller_that_ends_the_native_stack(UNUSED void **state)
{
	assert_order(plain, 4, two_calls, 5, STACK_WHOLE, "3ab21c0");
}

static void frames_may_take_the_place_of_machine_frames(UNUSED void **state)
{
	struct runtime_frame frames[] = { { 'c', 0 }, { RUNTIME_MACHINE_FRAME, 100 },
					  { 'b', 0 }, { RUNTIME_CALLER_FRAME, 250 },
					  { 'a', 0 }, { RUNTIME_MACHINE_FRAME, 450 } };

	assert_order(plain, 5, frames, 6, STACK_WHOLE, "4a2bc");
	assert_order(plain, 5, frames, 6, STACK_TOO_DEEP, "a2bc");
	assert_order(plain, 3, frames, 6, STACK_WHOLE, "a2bc");
	frames[3].place = 150; /* the native walk has taken a callee for its caller */
	assert_order(plain, 5, frames, 6, STACK_WHOLE, "4a21bc");
	assert_order(plain, 5, frames + 2, 4, STACK_WHOLE, "4a21b0");
}

/* `shape` has a character for each native frame, innermost first: E for the evaluator's. */
static void assert_calls(const char *shape, bool is_partial, enum stack_end end,
			 const char *expected)
{
	static const struct runtime_frame frames[] = {
		{ 'b', 0 }, { RUNTIME_EVALUATOR_CALL, 0 }, { 'a', 0 }, { RUNTIME_EVALUATOR_CALL, 0 }
	};
	struct interpreted interpreted = {
		.stack = { .frame_count = 4, .end = end, .evaluator = { .start = 'E', .size = 1 } },
		.frames = frames,
		.native_is_partial = is_partial
	};
	struct walk_frames native = { .count = strlen(shape) };

	for (size_t i = 0; i < native.count; i++)
		native.addresses[i] = (uint8_t)shape[i];
	native.addresses[0] |= STACK_INTERRUPTED;
	assert_mixed(&native, &interpreted, expected);
}

static void calls_of_the_evaluator_are_paired_in_order(UNUSED void **state)
{
	assert_calls("E.E.", false, STACK_WHOLE, "32a10b");
	assert_calls("E.E.E.", false, STACK_WHOLE, "54a32b10");
	assert_calls("..E.", false, STACK_WHOLE, "32ab10");
	assert_calls("..", false, STACK_WHOLE, "10ab");
	assert_calls(".E.", true, STACK_WHOLE, "a21b0");
	assert_calls("..", true, STACK_WHOLE, "ab10");
	assert_calls("E.E.E.", false, STACK_TOO_DEEP, "a10b");
}

static void frames_may_follow_the_callee_of_a_marked_frame(UNUSED void **state)
{
	struct runtime_frame frames[] = { { 'c', 0 }, { RUNTIME_LAST_BOUNDARY, 0 },
					  { 'b', 0 }, { RUNTIME_CALLEE_BOUNDARY, 250 },
					  { 'a', 0 }, { RUNTIME_CALLEE_BOUNDARY, 450 } };
	struct interpreted interpreted = { .stack.frame_count = 6, .frames = frames };
	struct walk_frames native = { .count = 3, .stack_pointers = { 100, 200, 300 } };

	assert_order(plain, 5, frames, 6, STACK_WHOLE, "432a10bc");
	assert_order(plain, 5, frames, 6, STACK_TOO_DEEP, "a10bc");
	assert_order(plain + 1, 4, frames + 2, 4, STACK_WHOLE, "321a0b");
	assert_mixed(&native, &interpreted, "210"); /* they are another fiber's */
	interpreted.native_is_partial = true;
	assert_mixed(&native, &interpreted, "a210bc");
}

static void a_short_record_has_no_frames(UNUSED void **state)
{
	const struct runtime_stack stack = { .frame_count = 1 };
	struct walk_frames native;

	assert_int_equal(interpreted_open(&stack, sizeof(stack), 0, &native).stack.frame_count, 0);
	assert_int_equal(interpreted_open(&stack, 0, 0, &native).stack.end, STACK_WHOLE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(groups_follow_the_frames_that_hold_them),
		cmocka_unit_test(a_partial_native_stack_keeps_all_groups),
		cmocka_unit_test(a_cut_chain_cuts_the_native_frames_too),
		cmocka_unit_test(addresses_may_wrap_or_jump_to_another_stack),
		cmocka_unit_test(generated_frames_follow_a_caller_that_ends_the_native_stack),
		cmocka_unit_test(frames_may_take_the_place_of_machine_frames),
		cmocka_unit_test(calls_of_the_evaluator_are_paired_in_order),
		cmocka_unit_test(frames_may_follow_the_callee_of_a_marked_frame),
		cmocka_unit_test(a_short_record_has_no_frames),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
