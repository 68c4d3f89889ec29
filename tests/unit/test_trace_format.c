/* What is written reads back, and a file that is not as the writer left it gives what it can. */
#include "base/text.h"
#include "tests/unit/crafted_trace.h"
#include "tests/unit/random_trace.h"
#include "tests/unit/unit.h"
#include "trace/rotated_name.h"
#include "trace/scanner.h"
#include "trace/schema.h"

#include <fcntl.h>

static const struct flush_options small_buffers = {
	.policy = FLUSH_STREAM,
	.interval_ns = 1000000,
	.buffer_size = 1024,
	.buffer_max = 8,
};

struct specimen {
	struct random_trace random;
	struct synthetic_trace trace;
	char *bytes;
	size_t size;
};

static struct specimen make_specimen(uint64_t seed, size_t events, uint32_t variety)
{
	struct specimen made = {
		.random = { .state = seed, .variety = variety },
		.trace = synthetic_begin_with(NULL, &small_buffers),
	};

	for (size_t i = 0; i < events; i++) {
		uint64_t dice = random_below(&made.random, 20);

		random_write(&made.random, made.trace.writer,
			     dice > 1 ? TRACE_QUEUED
			     : dice   ? TRACE_PINNED
				      : TRACE_SUMMARY);
		assert_int_equal(trace_writer_tick(made.trace.writer, made.random.time_ns, NULL),
				 0);
		while (trace_writer_congested(made.trace.writer))
			usleep(1000);
	}
	synthetic_finish(&made.trace, made.random.time_ns + 1);
	assert_int_equal(read_file_at(-1, made.trace.file.path, SIZE_MAX, &made.bytes, &made.size),
			 0);
	return made;
}

static void free_specimen(struct specimen *specimen)
{
	synthetic_free(&specimen->trace);
	idmap_clear(&specimen->random.digests);
	free(specimen->bytes);
}

static struct replay replay_bytes(const struct specimen *specimen, const void *bytes, size_t size)
{
	struct memory_file file = memory_file_new();
	struct replay replay;

	assert_int_equal(write_all(file.fd, bytes, size), 0);
	replay = random_replay(&specimen->random, file.path);
	close(file.fd);
	return replay;
}

static void random_events_read_back_equal(UNUSED void **state)
{
	for (uint64_t seed = 1; seed <= 12; seed++) {
		size_t count = seed * seed * 20;
		struct specimen specimen = make_specimen(seed, count, 2 << (seed * seed / 8));
		struct replay replay = replay_bytes(&specimen, specimen.bytes, specimen.size);
		struct trace_counts counts;

		assert_int_equal(replay.events, count);
		assert_true(replay.summary.complete && !replay.warnings);
		assert_int_equal(replay.summary.counts.recorded, specimen.random.counted);
		assert_int_equal(replay.summary.end_ns, specimen.random.time_ns + 1);
		assert_int_equal(trace_reader_end_ns(specimen.trace.reader), replay.summary.end_ns);
		trace_writer_counts(specimen.trace.writer, &counts);
		assert_memory_equal(&counts, &replay.summary.counts, sizeof(counts));
		assert_int_equal(trace_writer_size(specimen.trace.writer), specimen.size);
		if (seed < 3)
			synthetic_seed(&specimen.trace);
		free_specimen(&specimen);
	}
}

static void every_prefix_reads(UNUSED void **state)
{
	struct specimen specimen = make_specimen(77, 50, 4);
	struct replay before = { 0 };

	for (size_t size = 1; size < specimen.size; size++) {
		struct replay replay = replay_bytes(&specimen, specimen.bytes, size);

		assert_false(replay.summary.complete || replay.marred);
		assert_int_equal(replay.warnings, 1);
		assert_non_null(strstr(replay.warning.text, "is incomplete"));
		assert_true(replay.events >= before.events);
		assert_true(replay.summary.counts.recorded + replay.summary.counts.lost >=
			    before.summary.counts.recorded + before.summary.counts.lost);
		before = replay;
	}
	assert_int_equal(before.events, 50);
	assert_int_equal(before.summary.counts.lost, 0);
	free_specimen(&specimen);
}

static void damage_costs_one_chunk_and_misnames_nothing(UNUSED void **state)
{
	struct specimen specimen = make_specimen(5, 150, 6);
	size_t marred = 0;

	for (size_t at = sizeof(struct trace_preamble); at < specimen.size; at += 7) {
		struct replay replay;

		specimen.bytes[at] ^= 1 << at % 8;
		replay = replay_bytes(&specimen, specimen.bytes, specimen.size);
		specimen.bytes[at] ^= 1 << at % 8;
		assert_true(!replay.summary.complete && replay.warnings);
		assert_in_range(replay.events + replay.marred, 150 - 30, 150);
		assert_int_equal(replay.summary.counts.recorded + replay.summary.counts.lost,
				 specimen.random.counted);
		marred += replay.marred;
	}
	assert_true(marred);
	free_specimen(&specimen);
}

static void bytes_cut_out_or_taken_from_another_trace_are_noticed(UNUSED void **state)
{
	struct specimen specimen = make_specimen(8, 400, 9), other = make_specimen(9, 400, 9);
	AUTO_FREE char *copy = xmalloc(specimen.size);

	for (int round = 0; round < 100; round++) {
		size_t size = specimen.size, length = 1 + random_below(&other.random, 3000);
		size_t at = 200 + random_below(&other.random, MIN(size, other.size) - 4000);
		struct replay replay;

		memcpy(copy, specimen.bytes, size);
		if (round % 2) {
			memcpy(copy + at, other.bytes + at, length + 100);
		} else {
			size -= length;
			memmove(copy + at, copy + at + length, size - at);
		}
		replay = replay_bytes(&specimen, copy, size);
		assert_false(replay.summary.complete);
		assert_true(replay.events + replay.marred > 200);
	}
	free_specimen(&specimen);
	free_specimen(&other);
}

static void the_header_reads_back(UNUSED void **state)
{
	const struct trace_label labels[] = { { "team", "core" }, { "empty", NULL } };
	struct trace_header header = synthetic_header(MODE_BIT(MODE_GPU));
	const struct trace_header *read;
	struct synthetic_trace trace;

	header.options = "--mode gpu";
	header.labels = labels;
	header.label_count = ARRAY_SIZE(labels);
	trace = synthetic_begin_with(&header, NULL);
	read = trace_reader_header(synthetic_finish(&trace, 2 * SYNTHETIC_START_NS), 0);
	assert_int_equal(read->format_version, TRACE_FORMAT_VERSION);
	assert_int_equal(read->modes, MODE_BIT(MODE_GPU));
	assert_int_equal(read->wall_ns, SYNTHETIC_WALL_NS);
	assert_string_equal(read->options, "--mode gpu");
	assert_string_equal(read->kernel, "");
	assert_int_equal(read->label_count, 2);
	assert_string_equal(read->labels[0].value, "core");
	assert_string_equal(read->labels[1].key, "empty");
	synthetic_free(&trace);
}

static void long_texts_and_deep_stacks_are_cut(UNUSED void **state)
{
	struct synthetic_trace trace = synthetic_begin_with(NULL, &small_buffers);
	AUTO_FREE uint32_t *frames = xcalloc(TRACE_MAX_DEPTH + 1, sizeof(*frames));
	AUTO_FREE char *name = xasprintf("%*s", TRACE_MAX_TEXT + 1, "");
	struct trace_event event = { .kind = TRACE_SAMPLE };
	const struct trace_stack *stack;

	for (uint32_t i = 0; i <= TRACE_MAX_DEPTH; i++)
		frames[i] = trace_define_frame(trace.writer, &(struct trace_frame){ .line = i });
	event.sample.stack =
		trace_define_stack(trace.writer, frames, TRACE_MAX_DEPTH + 1, TRACE_WHOLE);
	event.thread = synthetic_thread(&trace, name, 1, 1);
	trace_write(trace.writer, &event, TRACE_PINNED);

	assert_int_equal(trace_reader_next(synthetic_finish(&trace, 0), &event, NULL), 1);
	assert_int_equal(strlen(trace_thread(trace.reader, event.thread)->name), TRACE_MAX_TEXT);
	stack = trace_stack(trace.reader, event.sample.stack);
	assert_int_equal(stack->depth, TRACE_MAX_DEPTH);
	assert_int_equal(stack->partial, TRACE_PARTIAL_TOO_DEEP);
	assert_int_equal(trace_frame(trace.reader, stack->frame)->line, TRACE_MAX_DEPTH);
	synthetic_free(&trace);
}

static void files_merge_on_the_oldest_clock_with_shared_ids(UNUSED void **state)
{
	struct trace_header rebooted = synthetic_header(MODE_BIT(MODE_SAMPLING));
	struct synthetic_trace old = synthetic_begin(MODE_BIT(MODE_SAMPLING)), new;
	const char *paths[100];
	struct trace_event first, later;
	struct trace_reader *reader;

	rebooted.start_ns = 50;
	rebooted.wall_ns += 1000;
	new = synthetic_begin_with(&rebooted, NULL);
	synthetic_stack(&new, "unused", TRACE_WHOLE);
	synthetic_sample(&new, 0, 57, "main;work");
	synthetic_sample(&old, 0, SYNTHETIC_START_NS + 3, "main;work");
	synthetic_finish(&new, 60);
	synthetic_finish(&old, SYNTHETIC_START_NS + 20);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++)
		paths[i] = i == 40 ? old.file.path : new.file.path;

	assert_int_equal(trace_reader_open(paths, ARRAY_SIZE(paths), NULL, &reader, NULL), 0);
	for (int pass = 0; pass < 2; pass++) {
		assert_int_equal(trace_reader_next(reader, &first, NULL), 1);
		assert_int_equal(first.time_ns, SYNTHETIC_START_NS + 3);
		while (trace_reader_next(reader, &later, NULL) > 0) {
			assert_int_equal(later.time_ns, SYNTHETIC_START_NS + 1007);
			assert_int_equal(later.sample.stack, first.sample.stack);
		}
		assert_int_equal(trace_reader_summary(reader)->counts.whole_stacks, 100);
		assert_int_equal(trace_reader_summary(reader)->duration_ns, 20 + 99 * 10);
		assert_int_equal(trace_reader_end_ns(reader), SYNTHETIC_START_NS + 1010);
		trace_reader_rewind(reader);
	}
	trace_reader_free(reader);
	synthetic_free(&old);
	synthetic_free(&new);
}

static void assert_refused(struct memory_file file, const char *reason)
{
	const char *path = file.path;
	struct trace_reader *reader;
	struct error error;

	assert_true(trace_reader_open(&path, 1, NULL, &reader, &error) < 0);
	assert_non_null(strstr(error.text, reason));
	close(file.fd);
}

static void other_files_and_newer_versions_are_refused(UNUSED void **state)
{
	struct memory_file text = memory_file_new(), newer = memory_file_new();

	assert_int_equal(write_all(text.fd, "PERFILE2", 8), 0);
	assert_int_equal(craft_preamble(newer.fd, 99), 0);
	assert_refused(memory_file_new(), "is empty");
	assert_refused(text, "is not a trace");
	assert_refused(newer, "format version 99");
}

static void add_chunk(int fd, uint32_t sequence, uint8_t kind, const void *body, size_t size)
{
	struct chunk_head head = { .kind = kind, .sequence = sequence };

	assert_int_equal(craft_chunk(fd, head, body, size), 0);
}

static void what_a_later_version_adds_is_skipped(UNUSED void **state)
{
	static const uint8_t definitions[] = { 99, 2, 1, 2, TRACE_DEF_TEXT, 3, 0, 'h', 'i' };
	/* An unknown kind at time 5; a notice 1 later with two more fields; one with none. */
	static const uint8_t events[] = { 99, 2, 10, 9, TRACE_NOTICE, 7, 2, 0, 1,
					  7,  0, 7,  7, TRACE_NOTICE, 0 };
	struct memory_file file = memory_file_new();
	const char *path = file.path;
	struct trace_reader *reader;
	struct trace_event event;

	assert_int_equal(craft_preamble(file.fd, 1), 0);
	add_chunk(file.fd, 0, CHUNK_HEADER, "\1", 1);
	add_chunk(file.fd, 1, 200, "new", 3);
	add_chunk(file.fd, 2, CHUNK_DEFINITIONS, definitions, sizeof(definitions));
	add_chunk(file.fd, 3, CHUNK_EVENTS, events, sizeof(events));
	add_chunk(file.fd, 4, CHUNK_END, "\0", 1);

	assert_int_equal(trace_reader_open(&path, 1, NULL, &reader, NULL), 0);
	assert_int_equal(trace_reader_next(reader, &event, NULL), 1);
	assert_int_equal(event.time_ns, 6);
	assert_string_equal(event.notice.text, "hi");
	assert_int_equal(trace_reader_next(reader, &event, NULL), 1);
	assert_string_equal(event.notice.text, "");
	assert_int_equal(trace_reader_next(reader, &event, NULL), 0);
	assert_true(trace_reader_summary(reader)->complete);
	trace_reader_free(reader);
	close(file.fd);
}

static void the_schema_keeps_to_its_limits(UNUSED void **state)
{
	for (int kind = 1; kind < TRACE_KIND_COUNT; kind++) {
		const struct trace_schema *schema = trace_event_schema(kind);

		assert_non_null(schema);
		assert_in_range(kind, 1, 127);
		assert_in_range(schema->field_count, 0, TRACE_MAX_FIELDS);
		assert_false(schema->counted && schema->mode < 0);
		for (size_t i = 0; i < schema->field_count; i++) {
			const struct trace_field *field = &schema->fields[i];

			assert_int_equal(field->type == TRACE_FIELD_ID,
					 field->target != TRACE_DEF_TEXT);
			if (field->type == TRACE_FIELD_NUMBERS)
				assert_true(field->size == sizeof(struct trace_numbers) &&
					    !field->delta);
			else
				assert_true(field->size == 4 || field->size == 8);
		}
	}
}

static void the_manual_lists_every_field(UNUSED void **state)
{
	static const char *const types[] = { "", " signed", " id", " text", " numbers" };
	AUTO_FREE char *manual = NULL;

	assert_int_equal(read_file_at(AT_FDCWD, "docs/trace-format.md", SIZE_MAX, &manual, NULL),
			 0);
	for (int kind = 1; kind < TRACE_KIND_COUNT; kind++) {
		const struct trace_schema *schema = trace_event_schema(kind);
		char row[1024];
		char *end = row + sprintf(row, "| %d | %s |", kind, schema->name);

		for (size_t i = 0; i < schema->field_count; i++)
			end += sprintf(end, "%s `%s`%s%s", i ? "," : "", schema->fields[i].name,
				       types[schema->fields[i].type],
				       schema->fields[i].delta ? " Δ" : "");
		sprintf(end, " |");
		if (!strstr(manual, row))
			fail_msg("docs/trace-format.md lacks the row: %s", row);
	}
}

static void rotated_names_tell_their_output(UNUSED void **state)
{
	AUTO_FREE char *name = rotated_name("web.v2.trace", SYNTHETIC_WALL_NS + 7999999);

	assert_string_equal(name, "web.v2.20231114T221320.007Z.trace");
	assert_true(rotated_name_belongs_to(name, "web.v2.trace"));
	assert_true(rotated_name_belongs_to(name, "web.v2"));
	assert_false(rotated_name_belongs_to(name, "web.trace"));
	assert_false(rotated_name_stem("web.2023111xT221320.007Z.trace"));
	assert_false(rotated_name_stem(".20231114T221320.007Z.trace"));
	assert_false(rotated_name_stem("web.trace"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(random_events_read_back_equal),
		cmocka_unit_test(every_prefix_reads),
		cmocka_unit_test(damage_costs_one_chunk_and_misnames_nothing),
		cmocka_unit_test(bytes_cut_out_or_taken_from_another_trace_are_noticed),
		cmocka_unit_test(the_header_reads_back),
		cmocka_unit_test(long_texts_and_deep_stacks_are_cut),
		cmocka_unit_test(files_merge_on_the_oldest_clock_with_shared_ids),
		cmocka_unit_test(other_files_and_newer_versions_are_refused),
		cmocka_unit_test(what_a_later_version_adds_is_skipped),
		cmocka_unit_test(the_schema_keeps_to_its_limits),
		cmocka_unit_test(the_manual_lists_every_field),
		cmocka_unit_test(rotated_names_tell_their_output),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
