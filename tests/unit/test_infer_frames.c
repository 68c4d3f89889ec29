/* Rules and bounds that are inferred for assembly whose right answers are known. */
#include "tests/unit/unit.h"

#include "base/text.h"
#include "binary/unwind/unwind_table.h"
#include "tests/unit/fixture.h"

struct inferred {
	struct unwind_table *table;
	struct symbols *named, *stripped;
};

static void inferred_clear(struct inferred *file)
{
	unwind_table_free(file->table);
	symbols_free(file->named);
	symbols_free(file->stripped);
}

#define AUTO_INFERRED CLEANUP(inferred_clear) struct inferred

static struct inferred infer(const char *path)
{
	CLEANUP(binary_freep) struct binary *binary = fixture_open(path);
	struct inferred file = { .named = fixture_symbols(path) };

	shell("strip -o stripped %s", path);
	file.stripped = fixture_symbols("stripped");
	assert_int_equal(unwind_table_load(binary, &file.table, NULL), 0);
	return file;
}

static uint64_t offset_of(const struct inferred *file, const char *name)
{
	return symbol_named(file->named, name)->offset;
}

static void assert_depth(const struct inferred *file, uint64_t offset, int depth)
{
	struct unwind_rule rule = unwind_table_find(file->table, offset);

	assert_int_equal(rule.kind, UNWIND_SP);
	assert_int_equal(rule.offset, depth);
}

/* Even without symbols, the byte `within` a function is put down to that function. */
static void assert_bounds(const struct inferred *file, const char *name, uint64_t within)
{
	const struct symbol *found = symbols_find(file->stripped, offset_of(file, name) + within);

	assert_non_null(found);
	assert_int_equal(found->offset, offset_of(file, name));
}

static void an_entry_may_end_in_a_return(UNUSED void **state)
{
	AUTO_INFERRED file = infer(FIXTURE("handwritten"));

	assert_int_equal(unwind_table_find(file.table, offset_of(&file, "_start") + 12).kind,
			 UNWIND_END);
}

static void a_call_may_return_to_a_shared_tail(UNUSED void **state)
{
	AUTO_INFERRED file = infer(FIXTURE("handwritten"));
	uint64_t start = offset_of(&file, "calls_before_tail");

	for (uint64_t within = 0; within < 8; within++) {
		assert_depth(&file, start + within, 8);
		assert_bounds(&file, "calls_before_tail", within);
		assert_string_equal(symbols_find(file.named, start + within)->name,
				    "calls_before_tail");
	}
}

static void functions_that_share_code_stay_apart(UNUSED void **state)
{
	AUTO_INFERRED file = infer(FIXTURE("handwritten"));

	assert_bounds(&file, "with_carry", 5);
	assert_bounds(&file, "without_carry", 4);
	assert_bounds(&file, "general_case", 2);
	assert_bounds(&file, "special_case", 7);
	assert_bounds(&file, "with_switch", 18);
}

/* Batches end in the middle of functions. */
static void a_large_file_is_inferred_whole(UNUSED void **state)
{
	CLEANUP(binary_freep) struct binary *binary = fixture_open(FIXTURE("large"));
	AUTO_INFERRED file = { .named = fixture_symbols(FIXTURE("large")) };
	uint64_t start = offset_of(&file, "first");

	assert_int_equal(unwind_table_load(binary, &file.table, NULL), 0);
	for (int i = 0; i < 41600; i++, start += 1008) {
		const struct symbol *function = symbols_find(file.named, start + 1002);

		assert_depth(&file, start, 8);
		assert_depth(&file, start + 1, 16);
		assert_depth(&file, start + 1001, 16);
		assert_depth(&file, start + 1002, 8);
		assert_non_null(function);
		assert_int_equal(function->offset, start);
	}
}

static void i386_frames_are_followed(UNUSED void **state)
{
	AUTO_INFERRED file = infer(FIXTURE("handwritten32"));
	size_t count, checked = 0;
	const struct symbol *all = symbols_all(file.named, &count);

	for (const struct symbol *label = all; label < all + count; label++) {
		const char *depth = label->name ? text_after(label->name, "at_") : NULL;

		if (!depth)
			continue;
		assert_depth(&file, label->offset, atoi(depth));
		checked++;
	}
	assert_int_equal(checked, 11);
}

static void i386_main_need_not_return(UNUSED void **state)
{
	AUTO_INFERRED file = infer(FIXTURE("handwritten32"));
	struct unwind_rule rule = unwind_table_find(file.table, offset_of(&file, "after_main") - 1);

	assert_int_equal(rule.kind, UNWIND_BP_DEREF);
	assert_int_equal(rule.offset, -4);
}

static void i386_code_without_a_rule_is_not_guessed(UNUSED void **state)
{
	AUTO_INFERRED file = infer(FIXTURE("handwritten32"));
	struct unwind_rule rule = unwind_table_find(file.table, offset_of(&file, "makes_no_sense"));

	assert_true(rule.kind == UNWIND_NONE && rule.inferred);
}

/* As in GMP: only the cases that change the saved registers restore them. */
static void a_case_may_drop_saved_registers_unused(UNUSED void **state)
{
	AUTO_INFERRED file = infer(FIXTURE("handwritten"));
	uint64_t at_return = offset_of(&file, "with_early_case") + 8;

	assert_depth(&file, at_return, 8);
	assert_int_equal(unwind_table_find(file.table, at_return).bp_slot, 0);
}

/* The offsets are those of eip in the kernel's sigframe_ia32 and rt_sigframe_ia32. */
static void i386_signal_trampolines_are_known(UNUSED void **state)
{
	AUTO_INFERRED file = infer(FIXTURE("handwritten32"));
	uint64_t old = offset_of(&file, "restore"), rt = offset_of(&file, "restore_rt");
	const uint64_t places[][2] = { { old - 1, 60 }, { old + 1, 56 }, { rt - 1, 216 } };

	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		struct unwind_rule rule = unwind_table_find(file.table, places[i][0]);

		assert_int_equal(rule.kind, UNWIND_SIGNAL);
		assert_int_equal(rule.offset, places[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(an_entry_may_end_in_a_return),
		SCRATCH_TEST(a_call_may_return_to_a_shared_tail),
		SCRATCH_TEST(functions_that_share_code_stay_apart),
		SCRATCH_TEST(a_case_may_drop_saved_registers_unused),
		cmocka_unit_test(a_large_file_is_inferred_whole),
		SCRATCH_TEST(i386_frames_are_followed),
		SCRATCH_TEST(i386_main_need_not_return),
		SCRATCH_TEST(i386_code_without_a_rule_is_not_guessed),
		SCRATCH_TEST(i386_signal_trampolines_are_known),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
