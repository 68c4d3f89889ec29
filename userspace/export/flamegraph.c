#include "export/flamegraph.h"

#include "analysis/call_tree.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "export/export.h"

#include <inttypes.h>

#define EMBED(symbol, file)                                                                      \
	__asm__(".pushsection .rodata\n" #symbol ": .incbin \"userspace/export/flamegraph/" file \
		"\"\n.byte 0\n.popsection");                                                     \
	extern const char(symbol)[] __attribute__((visibility("hidden")))

EMBED(flamegraph_page, "page.html");
EMBED(flamegraph_style, "style.css");
EMBED(flamegraph_script, "script.js");

static void add_escaped(struct json_object *parent, const char *key, const char *text)
{
	AUTO_FREE char *escaped = text_escape(text);

	json_add_text(parent, key, escaped);
}

static struct json_object *describe(const struct profile *profile)
{
	const struct trace_header *header = trace_reader_header(profile->reader, 0);
	const struct trace_summary *summary = trace_reader_summary(profile->reader);
	struct span span = source_span(profile->source);
	struct json_object *about = json_object_new_object();

	add_escaped(about, "host", header->host);
	json_add_text(about, "mode", mode_name(profile->type->mode));
	json_add_number(about, "start_ms",
			source_wall_time(profile->source, span.start_ns) / NS_PER_MS);
	json_add_number(about, "duration_ns", span.duration_ns);
	json_add_number(about, "period_ns", profile->period_ns);
	json_add_text(about, "unit", profile->type->unit->symbol);
	json_add_number(about, "lost", summary->mode_counts[profile->type->mode].lost);
	json_add_bool(about, "complete", summary->sound);
	return about;
}

static uint32_t text_index(struct intern *texts, const char *text)
{
	return intern_string(texts, text) - 1;
}

/* Nodes go depth first into one flat array, which script.js describes. */
static void write_data(const struct call_tree *tree, struct json_object *about, FILE *stream)
{
	CLEANUP(intern_clear) struct intern texts = { 0 };
	struct json_object *list = json_add_array(about, "texts");
	uint32_t id = 0;

	fputs("{\"nodes\":[\n", stream);
	do {
		const struct call_node *node = &tree->nodes.items[id];
		uint32_t name = text_index(&texts, node->name);

		fprintf(stream, "%s%u,%u,%u,%d,%" PRIu64 ",%" PRIu64 ",%" PRIu64, id ? ",\n" : "",
			node->depth, name, text_index(&texts, node->object), node->kind,
			node->total.running, node->total.blocked, node->baseline);
	} while ((id = call_tree_next(tree, id, true)));
	for (id = 1; id <= intern_count(&texts); id++)
		add_escaped(list, NULL, intern_data(&texts, id));
	fputs("],\n\"about\":", stream);
	json_print_line(about, stream);
	fputs("}", stream);
}

/* Copies the page up to `marker`, and returns what follows it. */
static const char *copy_until(const char *page, const char *marker, FILE *stream)
{
	const char *found = strstr(page, marker);

	fwrite(page, 1, found - page, stream);
	return found + strlen(marker);
}

static void write_page(struct call_tree *tree, struct json_object *about, FILE *stream)
{
	const char *page = copy_until(flamegraph_page, "/*STYLE*/", stream);

	fputs(flamegraph_style, stream);
	page = copy_until(page, "/*DATA*/", stream);
	call_tree_sort(tree, CALL_TREE_BY_NAME);
	write_data(tree, about, stream);
	page = copy_until(page, "/*SCRIPT*/", stream);
	fputs(flamegraph_script, stream);
	fputs(page, stream);
}

void flamegraph_write_diff(const struct profile *before, const struct profile *after, double scale,
			   FILE *stream)
{
	CLEANUP(call_tree_clear) struct call_tree tree = { 0 };
	AUTO_JSON struct json_object *about = describe(after);

	/* No processes: two builds often go by different names. */
	call_tree_add(&tree, after, 0);
	call_tree_add(&tree, before, CALL_TREE_BASELINE);
	json_add(about, "baseline_scale", json_object_new_double(scale));
	write_page(&tree, about, stream);
}

static int write_flamegraph(struct source *source, const struct export_modes *modes, FILE *stream,
			    struct error *error)
{
	CLEANUP(profile_freep) struct profile *profile = NULL;
	CLEANUP(call_tree_clear) struct call_tree tree = { 0 };
	AUTO_JSON struct json_object *about = NULL;
	int r = profile_build_or_warn(source, modes->profiles[0], &profile, error);

	if (r < 0)
		return r;
	about = describe(profile);
	call_tree_add(&tree, profile, CALL_TREE_PROCESSES);
	write_page(&tree, about, stream);
	return 0;
}

const struct exporter flamegraph_exporter = {
	.name = "flamegraph", .has_roots = true, .needs_stacks = true, .write = write_flamegraph
};
