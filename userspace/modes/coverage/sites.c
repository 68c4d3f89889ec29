#include "modes/coverage/sites.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "base/intern.h"
#include "binary/code/blocks.h"
#include "bpf/abi/events_coverage.h"
#include "modes/coverage/inference.h"

/* In one record. A longer block, such as an unrolled table, takes several. */
#define MAX_LINES 64

struct statement {
	uint64_t offset;
	uint32_t file, line;
};

/* What the trace is to say of one place. */
struct site_record {
	uint64_t offset, size;
	uint32_t function, flags;
};

struct site_finder {
	const struct mode_host *host;
	struct probe_tracker *tracker;
	const struct probed_file *file;
	struct side_entries *side_entries;
	site_list sites;
	bool has_too_many;
	struct idmap probed; /* the offsets of probes, to those of their sites */
	VEC(struct site_record) records;
	VEC(struct statement) statements;
	struct intern file_names;
	struct trace_event event; /* of the site that is being written */
	uint32_t function;	  /* that is being searched */
};

static void add_statement(void *context, const struct line_row *row)
{
	struct site_finder *finder = context;

	if (row->is_statement && row->line && row->file)
		vec_push(&finder->statements,
			 (struct statement){ row->offset,
					     intern_string(&finder->file_names, row->file),
					     row->line });
}

static void add_statements(void *finder, struct lines *lines)
{
	if (lines)
		lines_visit(lines, add_statement, finder);
}

static int compare_statements(const void *left, const void *right)
{
	const struct statement *a = left, *b = right;

	return COMPARE(a->offset, b->offset) ?: COMPARE(a->file, b->file) ?: COMPARE(a->line, b->line);
}

static size_t first_statement_from(const struct site_finder *finder, uint64_t offset)
{
	size_t low = 0, high = finder->statements.count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (finder->statements.items[middle].offset < offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static void write_lines(struct site_finder *finder, uint32_t file, const uint64_t *lines,
			size_t count)
{
	struct trace_coverage_site *site = &finder->event.coverage_site;

	site->file = file ? intern_data(&finder->file_names, file) : NULL;
	site->lines = (struct trace_numbers){ lines, count };
	trace_write(finder->host->writer, &finder->event, TRACE_PINNED);
	site->lines = (struct trace_numbers){ 0 };
}

/*
 * Only statements that start in the block count. Code without a line of its own inherits the one
 * before it in memory, which may belong to a branch that was not taken.
 */
static void write_site(struct site_finder *finder, const struct site_record *record)
{
	uint64_t offset = record->offset, size = record->size;
	uint64_t lines[MAX_LINES];
	uint32_t file = 0;
	size_t count = 0;

	finder->event.coverage_site.offset = offset;
	finder->event.coverage_site.flags = record->flags;
	for (size_t i = first_statement_from(finder, offset);
	     i < finder->statements.count && finder->statements.items[i].offset < offset + size;
	     i++) {
		const struct statement *statement = &finder->statements.items[i];

		if (count && (statement->file != file || count == MAX_LINES)) {
			write_lines(finder, file, lines, count);
			count = 0;
		}
		file = statement->file;
		if (!count || lines[count - 1] != statement->line)
			lines[count++] = statement->line;
	}
	write_lines(finder, file, lines, count);
}

static void add_record(struct site_finder *finder, uint64_t offset, uint64_t size, uint32_t flags)
{
	vec_push(&finder->records, { offset, size, finder->function, flags });
}

static void add_site(struct site_finder *finder, struct code_block block, uint32_t flags)
{
	/* Functions that were written by hand may overlap. */
	uint64_t known = idmap_get(&finder->probed, block.offset + block.probe);

	if (!known) {
		idmap_set(&finder->probed, block.offset + block.probe, block.offset);
		vec_push(&finder->sites, (struct site){ .offset = block.offset,
							.probe = block.probe,
							.function = finder->function });
	}
	add_record(finder, known ?: block.offset, block.size, flags);
}

static void add_entry(struct site_finder *finder, uint64_t offset, uint32_t flags)
{
	uint64_t probe = code_first_probe(finder->file->code, offset);

	if (probe)
		add_site(finder, (struct code_block){ .offset = offset, .probe = probe - offset },
			 TRACE_SITE_ENTRY | flags);
	else
		add_record(finder, offset, 0, TRACE_SITE_ENTRY | TRACE_SITE_UNPROBED);
}

/* The last sites are these blocks'. */
static void spare_probes(struct site_finder *finder, const code_block_list *blocks)
{
	struct site *sites = &finder->sites.items[finder->sites.count - blocks->count];

	vec_foreach(block, blocks)
		if (block->taken && block->branch != block->probe &&
		    idmap_get(&finder->probed, block->offset + block->branch))
			return;
	inference_plan(blocks, sites);
	for (const struct site *site = sites; site < sites + blocks->count; site++)
		if (site->watches_branch)
			idmap_set(&finder->probed, site->offset + site->branch, site->offset);
}

static void add_blocks(struct site_finder *finder, uint64_t offset)
{
	AUTO_VEC code_block_list blocks = { 0 };
	size_t known;

	if (code_blocks(finder->file->code, offset, finder->side_entries, &blocks) ||
	    !blocks.count) {
		add_entry(finder, offset, TRACE_SITE_BLOCK | TRACE_SITE_UNDECODED);
		return;
	}
	finder->has_too_many = finder->sites.count + blocks.count > COVERAGE_MAX_SITES;
	if (finder->has_too_many)
		return;
	if (blocks.items[0].offset != offset)
		add_entry(finder, offset, 0);
	known = finder->sites.count;
	vec_foreach(block, &blocks)
		add_site(finder, *block,
			 TRACE_SITE_BLOCK | (block->offset == offset ? TRACE_SITE_ENTRY : 0));
	if (finder->sites.count - known == blocks.count)
		spare_probes(finder, &blocks);
}

struct site_finder *sites_find(const struct mode_host *host, struct probe_tracker *tracker,
			       const struct probed_file *file, site_list *sites)
{
	bool by_block = host->options->granularity == GRANULARITY_BLOCK;
	struct site_finder *finder = xmalloc(sizeof(*finder));

	*finder = (struct site_finder){ .host = host, .tracker = tracker, .file = file };
	if (by_block)
		mapped_file_use_lines(file->file, add_statements, finder);
	if (by_block && !code_keeps_first_bytes(file->code))
		finder->side_entries = side_entries_find(file->code);
	vec_sort(&finder->statements, compare_statements);
	vec_foreach(function, &file->functions) {
		if (function->is_part || finder->has_too_many)
			continue;
		finder->function = function - file->functions.items;
		if (function->skip)
			add_record(finder, function->offset, 0,
				   TRACE_SITE_ENTRY | TRACE_SITE_UNPROBED);
		else if (by_block)
			add_blocks(finder, function->offset);
		else
			add_entry(finder, function->offset, 0);
	}
	idmap_clear(&finder->probed);
	side_entries_free(TAKE(finder->side_entries));
	*sites = finder->sites;
	return finder;
}

bool sites_are_too_many(const struct site_finder *finder)
{
	return finder->has_too_many;
}

void sites_write(struct site_finder *finder)
{
	finder->event = (struct trace_event){ .kind = TRACE_COVERAGE_SITE, .time_ns = clock_now() };
	vec_foreach(record, &finder->records) {
		if (record == finder->records.items || record->function != record[-1].function)
			finder->event.coverage_site.function = probe_tracker_function_id(
				finder->tracker, finder->file,
				&finder->file->functions.items[record->function]);
		write_site(finder, record);
	}
}

void site_finder_free(struct site_finder *finder)
{
	if (!finder)
		return;
	intern_clear(&finder->file_names);
	vec_free(&finder->statements);
	vec_free(&finder->records);
	free(finder);
}

void site_write_unprobed(const struct mode_host *host, uint32_t function, const struct site *site)
{
	trace_write(host->writer,
		    &(struct trace_event){ .kind = TRACE_COVERAGE_SITE,
					   .time_ns = clock_now(),
					   .coverage_site = { .function = function,
							      .flags = TRACE_SITE_UNPROBED,
							      .offset = site->offset } },
		    TRACE_PINNED);
}
