/* Go's heap profile at its limits, and as a damaged or hostile process can have it. */
#include "base/cleanup.h"
#include "base/io.h"
#include "modes/memory/go_buckets.h"
#include "tests/unit/synthetic_trace.h"
#include "tests/unit/unit.h"

#define START (UINT64_C(1) << 40)
#define HEAD_WORDS 6
#define COUNT_WORDS 16
#define DEEPEST 1026

/* The memory begins with a pointer to the newest bucket, and holds no code that is a call. */
static struct go_buckets read_list(size_t count, size_t depth, bool is_circle)
{
	const struct go_program program = { .lists = { { .size = sizeof(uint64_t) } } };
	size_t words = HEAD_WORDS + depth + COUNT_WORDS;
	uint64_t first = START + 2 * sizeof(uint64_t), hash = 0;
	AUTO_VEC VEC(uint64_t) all = { 0 };
	AUTO_CLOSE int memory = memory_file_new().fd;
	struct go_buckets found = { 0 };

	/* Each frame is `first`, and so is the size. */
	for (size_t i = 0; i <= depth; i++) {
		hash = (hash + first) * 1025;
		hash ^= hash >> 6;
	}
	hash *= 9;
	vec_extend(&all, 2 + count * words);
	all.items[0] = first;
	for (size_t i = 0; i < count; i++) {
		uint64_t *bucket = all.items + 2 + i * words;
		uint64_t older = i + 1 < count ? first + (i + 1) * words * sizeof(uint64_t)
				 : is_circle   ? first
					       : 0;

		memcpy(bucket, (uint64_t[]){ 0, older, 1, hash ^ hash >> 11, first, depth },
		       HEAD_WORDS * sizeof(uint64_t));
		for (size_t k = 0; k < depth; k++)
			bucket[HEAD_WORDS + k] = first;
	}
	assert_int_equal(lseek(memory, START, SEEK_SET), START);
	assert_int_equal(write_all(memory, all.items, all.count * sizeof(uint64_t)), 0);
	go_buckets_read(memory, &program, START, &found);
	return found;
}

static void the_newest_stacks_are_read_up_to_the_limit(UNUSED void **state)
{
	for (size_t count = GO_BUCKETS_MAX; count <= GO_BUCKETS_MAX + 1; count++) {
		CLEANUP(go_buckets_clear) struct go_buckets found = read_list(count, 1, false);

		assert_true(found.is_whole);
		assert_int_equal(found.buckets.count, GO_BUCKETS_MAX);
	}
}

static void a_stack_deeper_than_go_allows_is_no_bucket(UNUSED void **state)
{
	CLEANUP(go_buckets_clear) struct go_buckets deepest = read_list(1, DEEPEST, false);
	CLEANUP(go_buckets_clear) struct go_buckets deeper = read_list(1, DEEPEST + 1, false);

	assert_int_equal(deepest.buckets.count, 1);
	assert_int_equal(deeper.buckets.count, 0);
}

static void a_list_that_runs_in_a_circle_is_void(UNUSED void **state)
{
	for (size_t count = 1; count < 8; count++) {
		CLEANUP(go_buckets_clear) struct go_buckets found = read_list(count, 1, true);

		assert_false(found.is_whole);
		assert_in_range(found.buckets.count, 1, 4 * count);
	}
}

static void stacks_past_the_most_frames_are_marked_as_cut(UNUSED void **state)
{
	size_t whole = GO_FRAMES_MAX / DEEPEST;
	CLEANUP(go_buckets_clear) struct go_buckets found = read_list(whole + 2, DEEPEST, false);

	assert_int_equal(found.buckets.count, whole + 2);
	for (size_t i = 0; i < found.buckets.count; i++)
		assert_int_equal(found.buckets.items[i].is_cut, i >= whole);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_newest_stacks_are_read_up_to_the_limit),
		cmocka_unit_test(a_stack_deeper_than_go_allows_is_no_bucket),
		cmocka_unit_test(a_list_that_runs_in_a_circle_is_void),
		cmocka_unit_test(stacks_past_the_most_frames_are_marked_as_cut),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
