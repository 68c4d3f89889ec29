/* The selection, the frame filter, and what is built on profiles. */
#include "analysis/call_tree.h"
#include "analysis/diff.h"
#include "analysis/overview.h"
#include "analysis/sampling/profile.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "tests/unit/synthetic_trace.h"
#include "tests/unit/unit.h"

#include "export/export.h"
#include <zlib.h>

struct fixture {
	struct synthetic_trace trace;
	struct event_selection selection;
	struct source *source;
	struct profile *profile;
	uint64_t now_ns;
};

static void fixture_clear(struct fixture *fixture)
{
	profile_free(fixture->profile);
	source_free(fixture->source);
	selection_clear(&fixture->selection);
	synthetic_free(&fixture->trace);
}

#define FIXTURE(name)                                                     \
	CLEANUP(fixture_clear)                                            \
	struct fixture name = { synthetic_begin(MODE_BIT(MODE_SAMPLING)), \
				.now_ns = SYNTHETIC_START_NS }

/* "name", "k:name" in the kernel, "u:name" in the trampoline, or "name@file" if inlined. */
static uint32_t define_frame(struct trace_writer *writer, char *word)
{
	struct trace_object object = { .path = SYNTHETIC_OBJECT };
	struct trace_function function = { .name = strsep(&word, "@") };
	struct trace_frame frame = { .file = word, .flags = word ? TRACE_FRAME_INLINE : 0 };

	if (text_after(function.name, "k:"))
		object = (struct trace_object){ "[kernel]", .kind = TRACE_OBJECT_KERNEL };
	if (text_after(function.name, "u:"))
		object = (struct trace_object){ "[uprobes]", .kind = TRACE_OBJECT_ANONYMOUS };
	function.name += object.kind == TRACE_OBJECT_FILE ? 0 : 2;
	function.object = trace_define_object(writer, &object);
	frame.function = trace_define_function(writer, &function);
	return trace_define_frame(writer, &frame);
}

static void add_samples(struct fixture *fixture, const char *stack, int count)
{
	struct trace_event event = { TRACE_SAMPLE,
				     .thread = synthetic_thread(&fixture->trace, "app", 1, 1) };
	AUTO_FREE char *words = xstrdup(stack);
	AUTO_VEC id_list frames = { 0 };

	for (char *rest = words; rest;)
		vec_push(&frames, define_frame(fixture->trace.writer, strsep(&rest, " ")));
	event.sample.stack =
		trace_define_stack(fixture->trace.writer, frames.items, frames.count, TRACE_WHOLE);
	while (count--) {
		event.time_ns = fixture->now_ns += SYNTHETIC_PERIOD_NS;
		trace_write(fixture->trace.writer, &event, TRACE_QUEUED);
	}
}

static void build(struct fixture *fixture)
{
	const char *path = fixture->trace.file.path;

	synthetic_finish(&fixture->trace, fixture->now_ns);
	assert_int_equal(source_open(&path, 1, &fixture->selection, NULL, &fixture->source, NULL),
			 0);
	assert_int_equal(profile_build(fixture->source, &sampling_profile, &fixture->profile, NULL),
			 0);
}

static void assert_tree(struct call_tree *tree, bool with_totals, const char *expected)
{
	char text[512] = "";
	size_t length = 0;

	call_tree_sort(tree, CALL_TREE_BY_WEIGHT);
	for (uint32_t id = 0; (id = call_tree_next(tree, id, true));) {
		const struct call_node *node = &tree->nodes.items[id];

		length += snprintf(text + length, sizeof(text) - length,
				   with_totals ? " %s=%d" : " %s", node->name,
				   (int)weight_sum(node->total));
	}
	assert_string_equal(text + 1, expected);
	call_tree_clear(tree);
}

static void assert_filtered(const char *stack, const char *hidden, bool raw, const char *expected)
{
	FIXTURE(fixture);
	struct call_tree tree = { 0 };

	fixture.selection.frames.raw = raw;
	if (hidden)
		vec_push(&fixture.selection.frames.names, hidden);
	add_samples(&fixture, stack, 3);
	build(&fixture);
	assert_int_equal(profile_total(fixture.profile).running, 3);
	call_tree_add(&tree, fixture.profile, 0);
	assert_tree(&tree, false, expected);
}

static void test_built_in_frame_filter(void **state UNUSED)
{
	static const char *const cases[][2] = {
		{ "main add@/gcc/avxintrin.h", "main" },
		{ "main load@/c++/12/atomic inner@/c++/12/bits/atomic_base.h", "main" },
		{ "main load@/c++/12/atomic slow_path", "main slow_path" },
		{ "main mine@mine.h add@arm_neon.h", "main mine" },
		{ "main apply@/c++/atomic mine@mine.h", "main apply mine" },
		{ "main load@/src/my_atomic", "main load" },
		{ "main tracy::Zone@t.h rdtsc@t.h", "main" },
		{ "main tracy::Zone@t.h callee", "main tracy::Zone callee" },
		{ "main tracy::Worker", "main tracy::Worker" },
		{ "main f k:asm_exc_int3 k:exc_int3 k:handler_chain", TRACER_OVERHEAD_LABEL },
		{ "main f u:slot", TRACER_OVERHEAD_LABEL },
		{ "main u:trampoline f", "main f" },
		{ "read k:entry_SYSCALL_64 k:vfs_read k:asm_sysvec_timer k:perf_swevent_hrtimer "
		  "k:x",
		  "read entry_SYSCALL_64 vfs_read" },
		{ "main k:asm_sysvec_timer k:softirq", "main asm_sysvec_timer softirq" },
		{ "main uprobe_notify_resume", "main uprobe_notify_resume" },
		{ "k:asm_sysvec_timer k:perf_swevent_hrtimer", "asm_sysvec_timer" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_filtered(cases[i][0], NULL, false, cases[i][1]);
}

static void test_chosen_frames_are_hidden_but_never_all(void **state UNUSED)
{
	assert_filtered("main wrap f add@xmmintrin.h", "wr?p", true, "main f add");
	assert_filtered("main operator[] f", "operator[]", false, "main f");
	assert_filtered("main f", "*", false, "main");
}

static void add_recursive_program(struct fixture *fixture)
{
	add_samples(fixture, "main a walk walk leaf", 5);
	add_samples(fixture, "main b walk", 3);
	add_samples(fixture, "main leaf", 2);
}

static void test_hotspots_and_callers(void **state UNUSED)
{
	FIXTURE(fixture);
	AUTO_VEC hotspot_list spots = { 0 };
	struct call_tree tree = { 0 };

	add_recursive_program(&fixture);
	build(&fixture);
	spots = hotspots_find(fixture.profile, HOTSPOT_FUNCTION);
	assert_int_equal(spots.count, 5);
	assert_string_equal(spots.items[1].name, "walk");
	assert_int_equal(spots.items[1].self.running, 3);
	assert_int_equal(spots.items[1].total.running, 8);
	call_tree_add_callers(&tree, fixture.profile, "walk");
	assert_tree(&tree, true, "walk=8 walk=5 a=5 main=5 b=3 main=3");
	call_tree_add(&tree, fixture.profile, CALL_TREE_PROCESSES);
	assert_tree(&tree, true, "app=10 main=10 a=5 walk=5 walk=5 leaf=5 b=3 walk=3 leaf=2");
}

static void test_overview_of_a_window(void **state UNUSED)
{
	FIXTURE(fixture);
	CLEANUP(overview_clear) struct overview overview = { 0 };

	add_recursive_program(&fixture);
	fixture.selection.from =
		(struct time_bound){ .anchor = TIME_BEFORE_END, .ns = 2500 * NS_PER_US };
	build(&fixture);
	assert_int_equal(overview_build(fixture.source, &overview, NULL), 0);
	assert_int_equal(overview.counts.recorded, 3);
	assert_int_equal(overview.processes.count, 1);
	assert_int_equal(source_span(fixture.source).duration_ns, 2500 * NS_PER_US);
}

static void test_diff_tells_change_from_noise(void **state UNUSED)
{
	FIXTURE(before);
	FIXTURE(after);
	AUTO_VEC diff_list rows = { 0 };

	add_samples(&before, "grows.constprop.0", 100);
	add_samples(&before, "pkg.part.Run", 100);
	add_samples(&after, "grows grows.cold", 200);
	add_samples(&after, "pkg.part.Run", 110);
	build(&before);
	build(&after);
	profile_drop_clone_suffixes(before.profile);
	profile_drop_clone_suffixes(after.profile);
	rows = diff_profiles(before.profile, after.profile, NORMALIZE_NONE);
	assert_int_equal(rows.count, 2);
	assert_string_equal(rows.items[0].name, "grows");
	assert_int_equal(rows.items[0].total.after, 200 * SYNTHETIC_PERIOD_NS);
	assert_true(rows.items[0].significant);
	assert_string_equal(rows.items[1].name, "pkg.part.Run");
	assert_false(rows.items[1].significant);
}

static int build_allocations(struct profile *profile, UNUSED struct source *source,
			     UNUSED struct error *error)
{
	profile_add(profile, &(struct profile_entry){ .node = profile_label(profile, 0, "malloc"),
						      .count = 3,
						      .value = 4096 });
	return 0;
}

/* pprof's is inflated. */
static bool export_has(struct fixture *fixture, const struct export_modes *modes,
		       const char *format, const char *text)
{
	AUTO_FREE char *data = xmalloc(1 << 20);
	CLEANUP(fclosep) FILE *stream = tmpfile();
	gzFile written;
	int size;

	assert_int_equal(exporter_find(format)->write(fixture->source, modes, stream, NULL), 0);
	fflush(stream);
	lseek(fileno(stream), 0, SEEK_SET);
	written = gzdopen(dup(fileno(stream)), "r");
	size = gzread(written, data, 1 << 20);
	gzclose(written);
	assert_true(size > 0);
	return memmem(data, size, text, strlen(text));
}

static void test_exports_give_values_in_the_profiles_unit(UNUSED void **state)
{
	const struct profile_type allocations = { .count_name = "allocations",
						  .value_name = "allocated",
						  .unit = &unit_bytes,
						  .build = build_allocations };
	const struct export_modes modes = { .profiles = { &allocations } };
	FIXTURE(fixture);

	build(&fixture);
	assert_true(export_has(&fixture, &modes, "folded", "malloc 4096\n"));
	assert_true(export_has(&fixture, &modes, "flamegraph", "\"unit\":\"bytes\""));
	assert_true(export_has(&fixture, &modes, "pprof", "bytes"));
	assert_false(export_has(&fixture, &modes, "pprof", "nanoseconds"));
}

static void test_modes_are_listed_in_words(UNUSED void **state)
{
	assert_string_equal(mode_list(0, ", ", " or ").text, "");
	assert_string_equal(mode_list(MODE_BIT(MODE_GPU), ", ", " or ").text, "gpu");
	assert_string_equal(mode_list(PROBE_MODES | MODE_BIT(MODE_GPU), ", ", " or ").text,
			    "trace, coverage or gpu");
	/* Bits that a later version has added are left out, and the help has every name. */
	assert_string_equal(mode_list(~0u, " ", " ").text, MODE_NAMES(" "));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_built_in_frame_filter),
		cmocka_unit_test(test_chosen_frames_are_hidden_but_never_all),
		cmocka_unit_test(test_hotspots_and_callers),
		cmocka_unit_test(test_overview_of_a_window),
		cmocka_unit_test(test_diff_tells_change_from_noise),
		cmocka_unit_test(test_exports_give_values_in_the_profiles_unit),
		cmocka_unit_test(test_modes_are_listed_in_words),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
