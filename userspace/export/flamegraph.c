/* The page: its markup, style and script, with each metric's stacks and what they all share. */
#include "export/flamegraph.h"

#include "analysis/wait_kind.h"
#include "base/alloc.h"
#include "export/export.h"
#include "export/page_stacks.h"

#define EMBED(symbol, file)                                                                       \
	__asm__(".pushsection .rodata\n" #symbol ": .incbin \"" file "\"\n.byte 0\n.popsection"); \
	extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(flamegraph_page, "userspace/export/flamegraph/page.html");
EMBED(flamegraph_style, "userspace/export/flamegraph/style.css");
EMBED(flamegraph_script, "build/gen/flamegraph.js");

/* Bytes for the stacks and names of all metrics. */
#define STACKS_BUDGET 8500000
#define SLICES_MAX 120
#define SLICE_PERIODS 5 /* with fewer, steady work looks like a comb */

struct page {
	FILE *stream;
	const char *rest; /* of the markup */
	struct page_names names;
	struct json_object *about, *metrics;
};

/* Copies the markup up to `marker`. */
static void copy_until(struct page *page, const char *marker)
{
	const char *found = strstr(page->rest, marker);

	fwrite(page->rest, 1, found - page->rest, page->stream);
	page->rest = found + strlen(marker);
}

static void page_begin(struct page *page, FILE *stream)
{
	page->stream = stream;
	page->rest = flamegraph_page;
	page->about = json_object_new_object();
	page->metrics = json_add_array(page->about, "metrics");
	copy_until(page, "/*STYLE*/");
	fputs(flamegraph_style, stream);
	copy_until(page, "<!--STACKS-->");
}

static void page_clear(struct page *page)
{
	page_names_clear(&page->names);
	json_object_put(page->about);
}

static const char *metric_id(const struct profile_type *type)
{
	return type->metric ?: mode_name(type->mode);
}

static void add_caveats(struct json_object *list, const struct profile *profile)
{
	const struct trace_summary *summary = trace_reader_summary(profile->reader);
	uint64_t lost = summary->mode_counts[profile->type->mode].lost;
	AUTO_FREE char *losses = xasprintf("%s events were lost", count_text(lost).text);
	AUTO_FREE char *caveat = xasprintf("These figures are %s", profile->caveat ?: "");

	if (profile->caveat)
		json_add_text(list, NULL, caveat);
	if (lost)
		json_add_text(list, NULL, losses);
	if (!summary->sound)
		json_add_text(list, NULL, "The trace is incomplete");
	if (MODE_BIT(profile->type->mode) & PROBE_MODES && profile->source->gaps.count)
		json_add_text(list, NULL,
			      "Chosen code ran without its probes for a time; see 'tracectl info'");
}

/* `baseline` may be NULL. */
static void write_metric(struct page *page, const struct profile *profile,
			 const struct profile *baseline, size_t budget)
{
	CLEANUP(page_stacks_freep)
	struct page_stacks *stacks = page_stacks_new(&page->names, !baseline);
	size_t index = json_object_array_length(page->metrics);
	struct json_object *metric = json_add_object(page->metrics, NULL);
	struct json_object *caveats = json_add_array(metric, "caveats");

	json_add_text(metric, "id", metric_id(profile->type));
	json_add_text(metric, "title", profile->type->title);
	json_add_text(metric, "unit", profile->type->unit->symbol);
	json_add_number(metric, "period_ns", profile->period_ns);
	add_caveats(caveats, profile);
	page_stacks_add(stacks, profile, false);
	if (baseline) {
		add_caveats(caveats, baseline);
		page_stacks_add(stacks, baseline, true);
	}
	fprintf(page->stream, "<script id=\"stacks-%zu\" type=\"text/plain\">", index);
	page_stacks_write(stacks, budget, metric, page->stream);
	fputs("</script>\n", page->stream);
}

static void add_origin(struct json_object *json, const struct source *source)
{
	struct span span = source_span(source);

	page_add_text(json, "host", trace_reader_header(source->reader, 0)->host);
	json_add_number(json, "start_ms", source_wall_time(source, span.start_ns) / NS_PER_MS);
	json_add_number(json, "duration_ns", span.duration_ns);
}

static void page_end(struct page *page, const struct source *source)
{
	struct json_object *about = page->about, *waits = json_add_array(about, "waits");
	const struct time_slices *slices = &source->slices;

	add_origin(about, source);
	json_add_number(about, "interval_ns", slices->length_ns);
	json_add_number(about, "intervals", slices->count);
	json_add_text(about, "initial", source->selection->metric ?: "");
	for (int kind = 0; kind < WAIT_KIND_COUNT; kind++)
		json_add_text(waits, NULL, wait_kind_title(kind));
	page_names_add_json(&page->names, about);
	copy_until(page, "/*DATA*/");
	json_print_line(about, page->stream);
	copy_until(page, "/*SCRIPT*/");
	fputs(flamegraph_script, page->stream);
	fputs(page->rest, page->stream);
}

void flamegraph_write_diff(const struct profile *before, const struct profile *after, double scale,
			   FILE *stream)
{
	CLEANUP(page_clear) struct page page = { .names.ignores_objects = true };

	page_begin(&page, stream);
	write_metric(&page, after, before, STACKS_BUDGET);
	json_add(page.about, "baseline_scale", json_object_new_double(scale));
	add_origin(json_add_object(page.about, "baseline"), before->source);
	page_end(&page, after->source);
}

/* Of 1, 2 or 5 times a power of ten nanoseconds, with room for several periods. */
static struct time_slices slice_time(struct source *source)
{
	const struct trace_header *header = trace_reader_header(source->reader, 0);
	uint64_t start_ns = MAX(header->start_ns, source->from_ns), power = 1, length_ns = 1;
	uint64_t end_ns = MAX(MIN(trace_reader_end_ns(source->reader), source->to_ns), start_ns);
	uint64_t least_ns = MAX((end_ns - start_ns) / SLICES_MAX + 1,
				SLICE_PERIODS * MIN(header->sample_period_ns, NS_PER_SEC));

	if (source_modes(source) == MODE_BIT(MODE_MEMORY))
		least_ns = MAX(least_ns, NS_PER_SEC); /* its figures come about that often */
	for (int step = 1; length_ns < least_ns; step++) {
		power *= step % 3 ? 1 : 10;
		length_ns = power * (step % 3 == 2 ? 5 : step % 3 + 1);
	}
	return (struct time_slices){ start_ns, length_ns,
				     (MAX(end_ns - start_ns, 1) - 1) / length_ns + 1 };
}

typedef VEC(const struct profile_type *) type_list;

static type_list list_metrics(const struct export_modes *modes)
{
	type_list types = { 0 };

	for (const struct profile_type *const *type = modes->profiles; *type; type++) {
		if (!(*type)->metrics)
			vec_push(&types, *type);
		for (size_t i = 0; (*type)->metrics && (*type)->metrics[i]; i++)
			vec_push(&types, (*type)->metrics[i]);
	}
	return types;
}

/* One that is empty is left out, unless the page would have no other. */
static int write_page(struct source *source, const struct export_modes *modes, FILE *stream,
		      struct error *error)
{
	CLEANUP(page_clear) struct page page = { .names.has_lines = source->wants_source_lines };
	AUTO_VEC type_list types = list_metrics(modes);

	page_begin(&page, stream);
	for (size_t i = 0; i <= types.count; i++) {
		CLEANUP(profile_freep) struct profile *profile = NULL;
		bool is_last_resort = i == types.count;
		int r;

		if (is_last_resort && json_object_array_length(page.metrics))
			break;
		r = is_last_resort
			    ? profile_build_or_warn(source, modes->profiles[0], &profile, error)
			    : profile_build_metric(source, types.items[i], &profile, error);
		if (r < 0)
			return r;
		if (profile->entries.count || is_last_resort)
			write_metric(&page, profile, NULL, STACKS_BUDGET / MAX(types.count, 1));
	}
	if (page.names.has_lines && !page.names.lines.count)
		notify(source->notifier,
		       "the trace has no source lines; build with -g, or add them with "
		       "'tracectl symbolize'");
	json_add(page.about, "baseline_scale", NULL);
	page_end(&page, source);
	return 0;
}

/* Leaves the source as it was, since other formats cannot read a profile that is built this way. */
static int write_flamegraph(struct source *source, const struct export_modes *modes, FILE *stream,
			    struct error *error)
{
	uint32_t folds = source->frames.folds;
	int r;

	source->leaves_stacks_in_place = true;
	source->frames.folds |= FOLD_LIBRARIES;
	source->slices = slice_time(source);
	r = write_page(source, modes, stream, error);
	source->leaves_stacks_in_place = false;
	source->frames.folds = folds;
	source->slices = (struct time_slices){ 0 };
	return r;
}

const struct exporter flamegraph_exporter = { .name = "flamegraph",
					      .has_roots = true,
					      .has_source_lines = true,
					      .needs_stacks = true,
					      .write = write_flamegraph };
