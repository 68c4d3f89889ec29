#include "tests/unit/unit.h"

#include "stacks/walk.h"
#include "tests/unit/seed.h"

#define BASE 0x7000000
#define CODE 0x400000
#define TRAMPOLINE 0x7fff0000

struct shipment {
	struct stack_rest rest;
	struct stack_return returns[1];
	uint64_t words[1024];
};

static bool find_inferred(UNUSED void *context, uint64_t address, struct unwind_table **table,
			  uint64_t *offset)
{
	*table = NULL;
	*offset = address;
	return address >= CODE && address < 2 * CODE;
}

/* Three frames linked by frame pointers, the last of them on the second page. */
static struct shipment linked_frames(void)
{
	return (struct shipment){
		.rest = { .registers = { .value = { [UNWIND_REG_PC] = CODE + 1,
						    [UNWIND_REG_SP] = BASE,
						    [UNWIND_REG_BP] = BASE + 8 * 2 },
					 .known = ~0U,
					 .interrupted = 1 },
			  .base = BASE,
			  .trampoline = TRAMPOLINE,
			  .size = 1024 * 8,
			  .return_count = 1 },
		.returns = { { BASE + 8 * 601, CODE + 3 } },
		.words = { [2] = BASE + 8 * 600, [3] = CODE + 2, [601] = TRAMPOLINE },
	};
}

static void expect(const struct shipment *shipment, size_t size, enum trace_partial partial,
		   size_t count)
{
	struct walk_frames frames = { 0 };

	unit_seed("walk", shipment, size);
	assert_int_equal(walk_finish(&shipment->rest, size,
				     &(struct walk_code){ .find = find_inferred }, &frames),
			 partial);
	assert_int_equal(frames.count, count);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(frames.addresses[i], (CODE + 1 + i) | (i ? 0 : STACK_INTERRUPTED));
}

static void sees_through_a_return_probe(UNUSED void **state)
{
	struct shipment shipment = linked_frames();

	expect(&shipment, sizeof(shipment), TRACE_PARTIAL_NO_UNWIND_DATA, 3);
	shipment.returns[0].slot += 8;
	expect(&shipment, sizeof(shipment), TRACE_PARTIAL_UNKNOWN_CODE, 2);
}

static void never_reads_what_was_not_shipped(UNUSED void **state)
{
	struct shipment shipment = linked_frames();

	expect(&shipment, sizeof(shipment) - 8, TRACE_PARTIAL_UNREADABLE, 0);
	shipment.rest.missing = 1 << 1;
	expect(&shipment, sizeof(shipment), TRACE_PARTIAL_UNREADABLE, 2);
	shipment.rest.missing = 0;
	shipment.rest.size = 601 * 8;
	expect(&shipment, sizeof(shipment), TRACE_PARTIAL_UNREADABLE, 2);
}

static void a_frame_pointer_that_loops_ends_the_walk(UNUSED void **state)
{
	struct shipment shipment = linked_frames();

	shipment.words[2] = BASE + 8 * 2;
	expect(&shipment, sizeof(shipment), TRACE_PARTIAL_NO_UNWIND_DATA, 2);
}

static void bridges_lead_across_generated_frames(UNUSED void **state)
{
	struct shipment shipment = linked_frames();
	struct stack_bridges bridges = {
		.count = 1, .items = { { BASE + 8 * 4, CODE + 9, BASE + 8 * 700, 0 } }
	};
	const struct walk_code code = { .find = find_inferred, .bridges = &bridges };
	struct walk_frames frames = { 0 };

	walk_finish(&shipment.rest, sizeof(shipment), &code, &frames);
	assert_int_equal(frames.count, 2);
	assert_int_equal(frames.addresses[1], CODE + 9);
	assert_int_equal(frames.stack_pointers[1], BASE + 8 * 700);

	/* This one is known by its code alone, and leads nowhere. */
	bridges.items[0] = (struct stack_bridge){ .near_sp = BASE + 8 * 100, .sp = ~0ULL };
	bridges.code = (struct code_range){ CODE + 2, 1 };
	frames.count = 0;
	assert_int_equal(walk_finish(&shipment.rest, sizeof(shipment), &code, &frames),
			 TRACE_WHOLE);
	assert_int_equal(frames.count, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sees_through_a_return_probe),
		cmocka_unit_test(never_reads_what_was_not_shipped),
		cmocka_unit_test(bridges_lead_across_generated_frames),
		cmocka_unit_test(a_frame_pointer_that_loops_ends_the_walk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
