#include "binary/code/blocks.h"
#include "binary/code/hazards.h"
#include "binary/unwind/unwind_table.h"
#include "tests/unit/fixture.h"
#include "tests/unit/unit.h"

#define IF_ZERO 4

static struct code *load(const char *path)
{
	CLEANUP(binary_freep) struct binary *binary = fixture_open(path);
	struct code *code;

	assert_int_equal(code_load(binary, &code, NULL), 0);
	return code;
}

static int load_fixture(void **state)
{
	fixture_seed("probe_sites", FIXTURE("sites-switching.so"));
	*state = load(FIXTURE("sites-switching.so"));
	return 0;
}

static int free_fixture(void **state)
{
	code_free(*state);
	return 0;
}

static uint64_t start_of(struct code *code, const char *name)
{
	return symbol_named(code_symbols(code), name)->offset;
}

static const struct function_sites *sites_of(struct code *code, const char *name)
{
	return code_sites(code, start_of(code, name));
}

static void test_entry_is_the_first_emulated_instruction_that_runs_once(void **state)
{
	static const struct {
		const char *name;
		uint64_t distance;
		bool emulated;
	} cases[] = {
		{ "pushes_first", 0, true },	     { "clobbers_then_pushes", 7, true },
		{ "grows_stack_first", 0, false },   { "loops_over_push", 0, false },
		{ "joins_neighbour", 2, true },	     { "is_joined", 0, false },
		{ "is_joined_from_afar", 0, false }, { "starts_locked", 3, false },
		{ "starts_with_vex", 4, false },     { "switches_to_own_head", 0, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct function_sites *sites = sites_of(*state, cases[i].name);
		uint64_t distance = sites->entry.offset - start_of(*state, cases[i].name);

		if (sites->skip || distance != cases[i].distance ||
		    sites->entry.emulated != cases[i].emulated)
			fail_msg("%s has its entry at +%lu", cases[i].name, distance);
	}
}

static void test_arguments_that_a_moved_entry_loses_are_known(void **state)
{
	const struct function_sites *sites = sites_of(*state, "clobbers_then_pushes");

	assert_int_equal(sites->entry.intact, CODE_ALL_ARGUMENTS & ~2);
	assert_int_equal(sites->entry_with_args.offset, start_of(*state, "clobbers_then_pushes"));
	assert_int_equal(sites->entry_with_args.intact, CODE_ALL_ARGUMENTS);
}

static void test_tail_jumps_are_exits_and_table_jumps_are_not(void **state)
{
	const struct function_sites *sites = sites_of(*state, "tail_calls");

	assert_int_equal(sites->exits.count, 3);
	assert_int_equal(sites->exits.items[0].kind, EXIT_CONDITIONAL);
	assert_int_equal(sites->exits.items[0].condition, 8); /* sign */
	assert_int_equal(sites->exits.items[0].target, start_of(*state, "pushes_first"));
	assert_int_equal(sites->exits.items[1].kind, EXIT_JUMP);
	assert_int_equal(sites->exits.items[1].target, 0);
	assert_int_equal(sites->exits.items[2].target, start_of(*state, "grows_stack_first"));

	sites = sites_of(*state, "switches_to_own_head");
	assert_int_equal(sites->exits.count, 1);
	assert_int_equal(sites->exits.items[0].kind, EXIT_RETURN);
}

static void test_cold_parts_have_exits_with_a_name_or_without(void **state)
{
	static const char *const names[] = { "has_cold_part", "has_unnamed_part" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		const struct function_sites *sites = sites_of(*state, names[i]);
		const struct symbol *part;

		assert_int_equal(sites->exits.count, 2);
		assert_int_equal(sites->exits.items[1].kind, EXIT_RETURN);
		part = symbols_find(code_symbols(*state), sites->exits.items[1].offset);
		assert_true(code_is_part(*state, part));
		assert_false(code_is_part(*state, symbol_named(code_symbols(*state), names[i])));
	}
}

static void test_early_exits_are_where_only_a_return_can_follow(void **state)
{
	static const struct {
		const char *name;
		size_t count, index;
		struct exit_site site; /* with its offset from the function's */
	} cases[] = {
		{ "jumps_to_epilogue",
		  1,
		  0,
		  { .offset = 10, .kind = EXIT_RETURN, .emulated = true, .above = 24 } },
		{ "checks_canary",
		  1,
		  0,
		  { .offset = 10,
		    .kind = EXIT_CONDITIONAL_RETURN,
		    .condition = IF_ZERO,
		    .emulated = true,
		    .above = 8,
		    .from_frame = true } },
		{ "skips_return",
		  1,
		  0,
		  { .offset = 4,
		    .kind = EXIT_CONDITIONAL_RETURN,
		    .condition = IF_ZERO,
		    .emulated = true,
		    .above = 8 } },
		{ "returns_at_once_or_calls",
		  2,
		  0,
		  { .offset = 2,
		    .kind = EXIT_CONDITIONAL_RETURN,
		    .condition = IF_ZERO,
		    .emulated = true } },
		{ "returns_at_once_or_calls",
		  2,
		  1,
		  { .offset = 10, .kind = EXIT_RETURN, .above = 8 } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct exit_sites exits = sites_of(*state, cases[i].name)->early_exits;
		const struct exit_site *found, *wanted = &cases[i].site;

		assert_int_equal(exits.count, cases[i].count);
		found = &exits.items[cases[i].index];
		assert_int_equal(found->offset - start_of(*state, cases[i].name), wanted->offset);
		assert_int_equal(found->kind, wanted->kind);
		assert_int_equal(found->condition, wanted->condition);
		assert_int_equal(found->emulated, wanted->emulated);
		assert_int_equal(found->above, wanted->above);
		assert_int_equal(found->from_frame, wanted->from_frame);
	}
}

static void test_no_early_exit_misses_time_or_costs_more(void **state)
{
	static const char *const names[] = {
		"ends_with_load",	    "ends_with_division",      "ends_with_pause",
		"ends_with_call",	    "has_table_into_epilogue", "shares_epilogue_with_call",
		"leaves_by_three_branches", "loops_over_push",
	};

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_int_equal(sites_of(*state, names[i])->exits.count, 1);
		if (sites_of(*state, names[i])->early_exits.count)
			fail_msg("%s has early exits", names[i]);
	}
}

static void test_flags(void **state)
{
	static const struct {
		const char *name;
		uint32_t flags;
	} cases[] = {
		{ "pushes_first", FUNCTION_STRAIGHT_LEAF },
		{ "shares_epilogue_backward", FUNCTION_STRAIGHT_LEAF },
		{ "restores_own_stack", FUNCTION_STRAIGHT_LEAF },
		{ "loops_over_push", 0 },
		{ "switches_to_own_head", 0 },
		{ "fills_memory", 0 },
		{ "tail_calls", 0 },
		{ "loops_at_first_byte", FUNCTION_ENTRY_REPEATS },
		{ "falls_through", FUNCTION_EXITS_UNKNOWN },
		{ "reads_return_address", FUNCTION_STRAIGHT_LEAF | FUNCTION_NEEDS_RETURN_ADDRESS },
		{ "switches_stack", FUNCTION_STRAIGHT_LEAF | FUNCTION_NEEDS_RETURN_ADDRESS },
		{ "jumps_to_reader", FUNCTION_NEEDS_RETURN_ADDRESS },
		{ "jumps_to_dlsym", FUNCTION_NEEDS_RETURN_ADDRESS },
		{ "ping", FUNCTION_RECURSIVE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		if (sites_of(*state, cases[i].name)->flags != cases[i].flags)
			fail_msg("%s has the flags %#x", cases[i].name,
				 sites_of(*state, cases[i].name)->flags);
}

static void test_skips_say_why(void **state)
{
	assert_non_null(strstr(sites_of(*state, "only_traps")->skip, "cannot probe"));
	assert_non_null(strstr(sites_of(*state, "holds_data")->skip, "no instruction"));
	assert_non_null(strstr(sites_of(*state, "pops_return_address")->skip, "return address"));
	assert_non_null(code_sites(*state, 1)->skip);
}

static void test_clean_means_that_all_callees_are(void **state)
{
	static const char *const clean[] = { "ping", "pong", "calls_strlen", "calls_locale",
					     "restores_own_stack" };
	static const char *const unclean[] = { "tick",
					       "tock",
					       "calls_qsort",
					       "calls_converter",
					       "calls_cancellable",
					       "calls_guard",
					       "calls_pointer",
					       "tail_calls",
					       "switches_stack" };

	for (size_t i = 0; i < ARRAY_SIZE(clean); i++)
		assert_true(code_is_clean(*state, start_of(*state, clean[i])));
	for (size_t i = 0; i < ARRAY_SIZE(unclean); i++)
		assert_false(code_is_clean(*state, start_of(*state, unclean[i])));
}

static size_t count_blocks(struct code *code, const char *name)
{
	AUTO_VEC code_block_list blocks = { 0 };

	return code_blocks(code, start_of(code, name), NULL, &blocks) ? 0 : blocks.count;
}

static void test_blocks_are_only_where_instructions_provably_start(void **state)
{
	assert_int_equal(count_blocks(*state, "switches_to_own_head"), 4);
	assert_int_equal(count_blocks(*state, "has_cold_part"), 3);
	assert_int_equal(count_blocks(*state, "grows_stack_first"), 2);
	assert_int_equal(count_blocks(*state, "holds_data_like_code"), 1);
	assert_int_equal(count_blocks(*state, "holds_data"), 0);
	assert_int_equal(code_first_probe(*state, start_of(*state, "holds_data")),
			 start_of(*state, "holds_data"));
	assert_int_equal(code_first_probe(*state, start_of(*state, "only_traps")), 0);
}

static uint32_t hazards_of(const char *path)
{
	CLEANUP(binary_freep) struct binary *binary = fixture_open(path);
	struct hazards hazards;

	assert_int_equal(hazards_find(binary, &hazards, NULL), 0);
	assert_int_equal(!!(hazards.found & HAZARDS_PRESENT), !!*hazards.reason);
	return hazards.found & HAZARDS_PRESENT;
}

static void test_hazards(UNUSED void **state)
{
	static const char *const harmless[] = {
		FIXTURE("sites.so"),
		"/usr/bin/sqlite3",
		SYSTEM_LIBRARY("libsqlite3.so.0"),
		SYSTEM_LIBRARY("libreadline.so.8"),
		SYSTEM_LIBRARY("libm.so.6"),
		SYSTEM_LIBRARY("libc.so.6"),
		SYSTEM_LIBRARY("ld-linux-x86-64.so.2"),
	};

	for (size_t i = 0; i < ARRAY_SIZE(harmless); i++)
		assert_int_equal(hazards_of(harmless[i]), 0);
	assert_int_equal(hazards_of(FIXTURE("sites-switching.so")), HAZARD_SWITCHES);
	assert_true(hazards_of(SYSTEM_LIBRARY("libstdc++.so.6")) & HAZARD_UNWINDS);
	assert_true(hazards_of(SYSTEM_LIBRARY("libgcc_s.so.1")) & HAZARD_UNWINDS);
}

static void test_a_program_that_unwinds_may_hold_a_coroutine_library_too(UNUSED void **state)
{
	shell("echo 'void NAME(void) {} void pthread_exit(void *); int main() { pthread_exit(0); "
	      "}' > main.c && "
	      "gcc -DNAME=jump_fcontext -o with main.c && gcc -DNAME=other -o without main.c");
	assert_int_equal(hazards_of("with"), HAZARD_UNWINDS | HAZARD_SWITCHES);
	assert_int_equal(hazards_of("without"), HAZARD_UNWINDS);
}

static void test_decoding_of_overlapping_functions_is_bounded(UNUSED void **state)
{
	CLEANUP(code_freep) struct code *code = NULL;

	/* 100 functions that all run through the same half a megabyte of long instructions. */
	shell("{ for i in $(seq 100); do echo \".type f$i, @function; f$i: nop; .size f$i, end - "
	      "f$i\"; "
	      "done; echo '.rept 50000; movabs $1, %%rax; .endr; ret; end:'; } | "
	      "gcc -shared -nostdlib -Wl,-z,noexecstack -x assembler -o overlapping.so -");
	code = load("overlapping.so");
	assert_null(sites_of(code, "f1")->skip);
	for (int i = 2; i < 100; i++)
		code_sites(code, start_of(code, "f1") + i - 1);
	assert_non_null(strstr(sites_of(code, "f100")->skip, "overlap"));
}

static void assert_frame(struct unwind_table *table, struct exit_site site, const char *name)
{
	struct unwind_rule rule = unwind_table_find(table, site.offset);

	/* Where rbp keeps the frame, the unwind data says nothing of rsp. */
	if (site.above && !site.from_frame && rule.kind == UNWIND_BP)
		return;
	if (rule.kind != (site.from_frame ? UNWIND_BP : UNWIND_SP) || rule.offset != site.above + 8)
		fail_msg("%s has another frame at %#lx", name, site.offset);
}

/* The compiler's unwind data is a second opinion on the depth of the stack. */
static void check_against_unwind_data(const char *path)
{
	CLEANUP(binary_freep) struct binary *binary = fixture_open(path);
	CLEANUP(code_freep) struct code *code = load(path);
	CLEANUP(unwind_table_freep) struct unwind_table *table = NULL;
	AUTO_VEC VEC(uint64_t) offsets = { 0 };
	size_t count, emulated = 0, early = 0;
	const struct symbol *all = symbols_all(code_symbols(code), &count);

	assert_int_equal(unwind_table_load(binary, &table, NULL), 0);
	for (size_t i = 0; i < count; i++)
		if (all[i].flags & SYMBOL_GLOBAL && all[i].size &&
		    !(all[i].flags & (SYMBOL_ALIAS | SYMBOL_PLT)))
			vec_push(&offsets, all[i].offset);
	code_decode_ahead(code, offsets.items, offsets.count);
	vec_foreach(offset, &offsets) {
		const struct function_sites *sites = code_sites(code, *offset);
		const char *name = symbols_find(code_symbols(code), *offset)->name;

		if (sites->skip || sites->flags & FUNCTION_EXITS_UNKNOWN)
			fail_msg("%s is not understood", name);
		emulated += sites->entry.emulated;
		early += sites->early_exits.count > 0;
		assert_frame(table, (struct exit_site){ .offset = sites->entry.offset }, name);
		vec_foreach(site, &sites->exits)
			assert_frame(table, *site, name);
		vec_foreach(site, &sites->early_exits)
			assert_frame(table, *site, name);
	}
	assert_true(offsets.count > 1000);
	assert_true(emulated > offsets.count * 3 / 4);
	assert_true(early > offsets.count / 10);
}

static void test_sites_of_real_libraries_agree_with_their_unwind_data(UNUSED void **state)
{
	check_against_unwind_data(SYSTEM_LIBRARY("libsqlite3.so.0"));
	check_against_unwind_data(SYSTEM_LIBRARY("libstdc++.so.6"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_entry_is_the_first_emulated_instruction_that_runs_once),
		cmocka_unit_test(test_arguments_that_a_moved_entry_loses_are_known),
		cmocka_unit_test(test_tail_jumps_are_exits_and_table_jumps_are_not),
		cmocka_unit_test(test_cold_parts_have_exits_with_a_name_or_without),
		cmocka_unit_test(test_early_exits_are_where_only_a_return_can_follow),
		cmocka_unit_test(test_no_early_exit_misses_time_or_costs_more),
		cmocka_unit_test(test_flags),
		cmocka_unit_test(test_skips_say_why),
		cmocka_unit_test(test_clean_means_that_all_callees_are),
		cmocka_unit_test(test_blocks_are_only_where_instructions_provably_start),
		cmocka_unit_test(test_hazards),
		SCRATCH_TEST(test_a_program_that_unwinds_may_hold_a_coroutine_library_too),
		SCRATCH_TEST(test_decoding_of_overlapping_functions_is_bounded),
		cmocka_unit_test(test_sites_of_real_libraries_agree_with_their_unwind_data),
	};

	return cmocka_run_group_tests(tests, load_fixture, free_fixture);
}
