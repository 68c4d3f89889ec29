#include "trace/file_reader.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/units.h"
#include "trace/labels.h"
#include "trace/writer.h"

/* The header may be written again, with a later start, before any other chunk. */
#define HEADERS_MAX 2

/* A longer end chunk is still found, by going through all the others. */
#define END_CHUNK_MAX 512

/* A live file that ends this long before the time that is asked for is not just a flush behind. */
#define LIVE_LAG_NS (60 * NS_PER_SEC)

/* Without its header, the chunks still tell a file's modes. */
static void guess_header(struct trace_file *file, struct intern *store)
{
	const uint8_t nothing = 0;
	struct trace_header *header = &file->header;
	struct scanner scanner;

	header_decode((struct record_cursor){ .at = &nothing, .end = &nothing }, store, header);
	scanner_init(&scanner, &file->source);
	while (scanner_next(&scanner))
		header->modes |= scanner.head.modes & (MODE_BIT(MODE_COUNT) - 1);
}

static uint64_t first_event_ns(const struct trace_file *file)
{
	struct catalog catalog = { 0 };
	struct trace_event event;
	struct decoder decoder;
	int r;

	decoder_init(&decoder, &catalog, &file->source, TRACE_QUEUED);
	r = decoder_next(&decoder, &event);
	decoder_release(&decoder);
	catalog_clear(&catalog);
	return r > 0 ? event.time_ns : trace_file_end_ns(file);
}

int trace_file_open(struct trace_file *file, const char *path, struct intern *store,
		    struct error *error)
{
	struct record_cursor body;
	struct scanner scanner;
	int r;

	*file = (struct trace_file){ .path = xstrdup(path), .source.fd = -1 };
	r = trace_source_open(path, &file->source, error);
	if (r < 0)
		return r;
	scanner_init(&scanner, &file->source);
	for (int i = 0; i < HEADERS_MAX && scanner_next(&scanner); i++)
		if (scanner.head.kind == CHUNK_HEADER && scanner_body(&scanner, &body))
			file->has_header |= header_decode(body, store, &file->header);
	scanner_release(&scanner);
	if (!file->has_header) {
		guess_header(file, store);
		file->header.start_ns = first_event_ns(file);
	}
	file->header.format_version = file->source.version ?: TRACE_FORMAT_VERSION;
	return 0;
}

void trace_file_release(struct trace_file *file)
{
	closep(&file->source.fd);
	free(file->path);
}

/* The latest time among the chunks from `offset` on. Returns whether the file's end is one. */
static bool scan_times(const struct trace_file *file, uint64_t offset, uint64_t *latest_ns)
{
	struct scanner scanner;
	bool ended = false;

	scanner_init(&scanner, &file->source);
	scanner.next_offset = MAX(scanner.next_offset, offset);
	while (scanner_next(&scanner)) {
		*latest_ns = MAX(*latest_ns, scanner.head.time_ns);
		ended = scanner.head.kind == CHUNK_END;
	}
	return ended;
}

/* A time filter asks this of every file of a capture, of which there can be thousands. */
uint64_t trace_file_end_ns(const struct trace_file *file)
{
	uint64_t end_ns = file->header.start_ns, size = file->source.size;

	if (!scan_times(file, size - MIN(size, END_CHUNK_MAX), &end_ns))
		scan_times(file, 0, &end_ns);
	return end_ns;
}

void file_reader_init(struct file_reader *reader, struct trace_file *file, struct catalog *catalog,
		      bool without_code)
{
	AUTO_FREE char *labels = labels_text(&file->header);

	*reader = (struct file_reader){
		.file = file,
		.wanted = (1u << EVENT_LANE_COUNT) - 1,
		.end_ns = file->header.start_ns,
	};
	trace_source_load(&file->source);
	late_names_init(&reader->late_names, catalog, &file->source);
	for (int lane = 0; lane < EVENT_LANE_COUNT; lane++) {
		decoder_init(&reader->decoders[lane], catalog, &file->source, lane);
		reader->decoders[lane].late_names = &reader->late_names;
		reader->decoders[lane].host = catalog_keep_text(catalog, file->header.host);
		reader->decoders[lane].labels = catalog_keep_text(catalog, labels);
		reader->decoders[lane].skipped_kinds = without_code ? CODE_DEFINITIONS : 0;
	}
}

void file_reader_release(struct file_reader *reader)
{
	for (int lane = 0; lane < EVENT_LANE_COUNT; lane++)
		decoder_release(&reader->decoders[lane]);
	late_names_release(&reader->late_names);
	if (reader->file)
		trace_source_unload(&reader->file->source);
	reader->file = NULL;
}

static void count_event(struct file_reader *reader, const struct trace_event *event)
{
	const struct event_plan *plan = &reader->decoders[0].plans[event->kind];
	const struct trace_schema *schema = plan->schema;
	struct trace_counts *counts;

	reader->end_ns = MAX(reader->end_ns, event->time_ns);
	if (event->kind == TRACE_LOST)
		reader->counts[event->lost.mode].lost += event->lost.count;
	if (schema->add_untimed)
		schema->add_untimed(event, &reader->untimed[schema->mode]);
	if (!schema->counted)
		return;
	counts = &reader->counts[schema->mode];
	counts->recorded++;
	for (uint32_t stacks = plan->stacks; stacks;) {
		uint32_t id = trace_field_number(&schema->fields[take_field(&stacks)], event);

		if (id && catalog_stack_is_partial(reader->decoders[0].catalog, id))
			counts->partial_stacks++;
		else if (id)
			counts->whole_stacks++;
	}
}

static int merge_next(struct file_reader *reader, struct trace_event *event)
{
	/* Of events at one time, what is pinned explains the others, and a summary closes them. */
	static const int order[EVENT_LANE_COUNT] = { TRACE_PINNED, TRACE_QUEUED, TRACE_SUMMARY };
	int earliest = -1;

	for (int i = 0; i < EVENT_LANE_COUNT; i++) {
		int lane = order[i];

		/* Not until now, since that overwrites the lists of the event before. */
		if (reader->wanted & 1u << lane) {
			int r = decoder_next(&reader->decoders[lane], &reader->next[lane]);

			if (r < 0)
				return r;
			reader->ready |= r << lane;
		}
		if (reader->ready & 1u << lane &&
		    (earliest < 0 || reader->next[lane].time_ns < reader->next[earliest].time_ns))
			earliest = lane;
	}
	if (earliest < 0)
		return 0;
	reader->wanted = 1u << earliest;
	reader->ready &= ~reader->wanted;
	*event = reader->next[earliest];
	return 1;
}

int file_reader_next(struct file_reader *reader, struct trace_event *event)
{
	int r;

	/* Most files have only one lane with anything left in it. */
	if (reader->wanted == 1u << TRACE_QUEUED && !reader->ready)
		r = decoder_next(&reader->decoders[TRACE_QUEUED], event);
	else
		r = merge_next(reader, event);
	if (r > 0)
		count_event(reader, event);
	return r;
}

struct verdict {
	struct damage damage;
	bool ended, lacks_definitions;
	uint64_t missing; /* events that were written, and cannot be read */
};

static void warn_of_damage(const struct trace_file *file, const struct verdict *verdict,
			   const struct notifier *notifier)
{
	const struct damage *damage = &verdict->damage;

	if (damage->oversized)
		notify(notifier, "%s has a chunk past the limit of %s, which is skipped",
		       file->path, size_text(CHUNK_BODY_MAX).text);
	notify(notifier,
	       "%s is damaged in %s place%s, from byte %s: %s and %s%s events are missing%s%s",
	       file->path, count_text(MAX(damage->places, 1)).text, damage->places > 1 ? "s" : "",
	       count_text(damage->first_offset).text, size_text(damage->bytes).text,
	       verdict->ended ? "" : "at least ", count_text(verdict->missing).text,
	       file->has_header ? "" : ", as is the header",
	       verdict->lacks_definitions ? "; names that were lost read as [damaged]" : "");
}

static void warn_of_no_end(const struct file_reader *reader, const struct verdict *verdict,
			   const struct notifier *notifier)
{
	const char *names =
		reader->late_names.lacks_answers
			? "; some frames lack names or lines, which 'tracectl symbolize' adds"
			: "";
	struct error known = { "" };

	if (reader->file->closed_ns && !verdict->missing) {
		notify(notifier, "%s is incomplete: it has all of its events, but was not closed%s",
		       reader->file->path, names);
		return;
	}
	if (verdict->missing)
		error_format(&known, " (at least %s events)", count_text(verdict->missing).text);
	notify(notifier,
	       "%s is incomplete: it is still being written or was cut short, and what follows its "
	       "first %s is missing%s%s",
	       reader->file->path,
	       duration_text(reader->end_ns - reader->file->header.start_ns).text, known.text,
	       names);
}

static void warn_of_lag(const struct file_reader *reader, const struct notifier *notifier)
{
	const struct trace_file *file = reader->file;
	uint64_t end = file->header.wall_ns + (reader->end_ns - file->header.start_ns);

	if (file->needed_until > end && file->needed_until - end > LIVE_LAG_NS)
		notify(notifier,
		       "%s has nothing of the last %s; unless the target was idle, 'tracectl "
		       "flush' "
		       "writes what the capture holds",
		       file->path, duration_text(file->needed_until - end).text);
	if (reader->late_names.lacks_answers)
		notify(notifier, "some frames of %s have yet to get their names or lines",
		       file->path);
}

/* The totals are written ahead of their events, so they tell how many a bad file has lost. */
static uint64_t apply_totals(struct file_reader *reader, bool complete)
{
	uint64_t all_missing = 0;

	for (int mode = 0; mode < MODE_COUNT; mode++) {
		const struct mode_totals *totals = &reader->decoders[0].totals.modes[mode];
		struct trace_counts *counts = &reader->counts[mode];
		uint64_t missing = 0;

		if (!complete && totals->recorded > counts->recorded)
			missing = totals->recorded - counts->recorded;
		counts->lost = MAX(counts->lost, totals->lost) + totals->dropped + missing;
		counts->untimed =
			MAX(reader->untimed[mode].in_parts, reader->untimed[mode].in_sums);
		counts->filtered = totals->filtered;
		counts->overwritten = totals->overwritten;
		reader->unreadable[mode] = missing;
		all_missing += missing;
	}
	return all_missing;
}

enum file_state file_reader_finish(struct file_reader *reader, const struct notifier *notifier)
{
	const struct decoder *first = &reader->decoders[0];
	struct verdict verdict = { .damage = first->scanner.gaps, .ended = first->ended };
	struct trace_file *file = reader->file;
	bool damaged, growing;

	for (int lane = 0; lane < LANE_COUNT; lane++) {
		const struct decoder *decoder =
			lane < EVENT_LANE_COUNT
				? &reader->decoders[lane]
				: &reader->late_names.decoders[lane - EVENT_LANE_COUNT];

		damage_add(&verdict.damage, &decoder->scanner.bad_bodies);
		verdict.lacks_definitions |= decoder->lacks_definitions;
	}
	damaged = verdict.damage.places || verdict.lacks_definitions ||
		  (verdict.ended && !file->has_header);
	growing = file->needed_until && file->source.is_live && !verdict.ended && !damaged;
	verdict.missing = apply_totals(reader, growing || (verdict.ended && !damaged));
	reader->end_ns = MAX(reader->end_ns, first->end_ns);
	file->closed_ns = first->end_ns;
	file->end_ns = reader->end_ns;

	if (damaged && !file->warned)
		warn_of_damage(file, &verdict, notifier);
	if (growing && !file->warned)
		warn_of_lag(reader, notifier);
	else if (!verdict.ended && !file->warned)
		warn_of_no_end(reader, &verdict, notifier);
	file->warned = true;
	if (growing)
		return FILE_GROWING;
	return verdict.ended && !damaged ? FILE_COMPLETE : FILE_FLAWED;
}
