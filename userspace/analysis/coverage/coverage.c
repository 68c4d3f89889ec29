#include "analysis/coverage/coverage.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/text.h"

#include <assert.h>

/* Hits and sites may come in any order, and from several files. */
struct place {
	uint32_t function; /* an index */
	uint32_t thread;
	uint64_t first_hit_ns;
	bool hit, is_block, was_refused;
};

struct entry {
	uint32_t place, function;
};

struct place_line {
	uint32_t place, file, line;
};

struct builder {
	struct source *source;
	struct coverage_result *result;
	/* The ids of these count from 1, where the arrays count from 0. */
	struct intern object_keys, function_keys, place_keys, entries, place_lines;
	struct idmap objects;	  /* by the trace's id, to index + 1 */
	struct idmap first_trace; /* by index, to that of the trace that had it first + 1 */
	VEC(struct place) places;
	bool warned_of_path_merge;
};

static uint32_t find_object(struct builder *builder, uint32_t id)
{
	const struct trace_object *object = trace_object(builder->source->reader, id);
	uint64_t number = idmap_get(&builder->objects, id);

	if (!number) {
		AUTO_FREE char *key = *object->build_id ? xasprintf("id %s", object->build_id)
							: xasprintf("path %s", object->path);

		number = intern_string(&builder->object_keys, key);
		idmap_set(&builder->objects, id, number);
	}
	if (number > builder->result->objects.count)
		vec_push(&builder->result->objects,
			 (struct covered_object){ .path = object->path,
						  .build_id = object->build_id });
	return number - 1;
}

static void check_merge(struct builder *builder, uint32_t index)
{
	const struct covered_object *object = &builder->result->objects.items[index];
	uint64_t trace = trace_reader_current_file(builder->source->reader) + 1;

	if (*object->build_id || builder->warned_of_path_merge)
		return;
	if (!idmap_get(&builder->first_trace, index))
		idmap_set(&builder->first_trace, index, trace);
	if (idmap_get(&builder->first_trace, index) == trace)
		return;
	builder->warned_of_path_merge = true;
	notify(builder->source->notifier,
	       "%s has no build id, so its traces are merged by path, which is wrong if they are "
	       "of different builds; link it with --build-id",
	       object->path);
}

static uint32_t find_function(struct builder *builder, uint32_t id)
{
	const struct trace_reader *reader = builder->source->reader;
	const struct trace_function *known = trace_function(reader, id);
	uint64_t key[] = { find_object(builder, known->object), known->offset };
	uint32_t index = intern_add(&builder->function_keys, key, sizeof(key)) - 1;
	struct covered_function *function;

	check_merge(builder, key[0]);
	vec_extend(&builder->result->functions, (size_t)index + 1);
	function = &builder->result->functions.items[index];
	/* One host may have had the debug file, and another not. */
	if (!function->name || (*known->name && !*function->file)) {
		function->name = trace_function_name(reader, id);
		function->symbol = *known->symbol ? known->symbol : function->name;
		function->file = known->file;
		function->line = known->line;
		function->object = key[0];
		function->offset = known->offset;
	}
	return index;
}

static uint32_t find_place(struct builder *builder, uint32_t function, uint64_t offset)
{
	uint64_t key[] = { builder->result->functions.items[function].object, offset };
	uint32_t index = intern_add(&builder->place_keys, key, sizeof(key)) - 1;

	if (index == builder->places.count)
		vec_push(&builder->places, (struct place){ .function = function });
	return index;
}

static void add_site(struct builder *builder, const struct trace_coverage_site *site)
{
	uint32_t function = find_function(builder, site->function);
	uint32_t index = find_place(builder, function, site->offset);
	struct place *place = &builder->places.items[index];
	uint32_t file = site->lines.count ? intern_string(&builder->result->paths, site->file) : 0;

	place->is_block |= !!(site->flags & TRACE_SITE_BLOCK);
	place->was_refused |= !!(site->flags & TRACE_SITE_UNPROBED);
	builder->result->by_block |= place->is_block;
	if (site->flags & TRACE_SITE_UNDECODED)
		builder->result->functions.items[function].undecoded = true;
	if (site->flags & TRACE_SITE_ENTRY)
		intern_add(&builder->entries, &(struct entry){ index, function },
			   sizeof(struct entry));
	for (size_t i = 0; i < site->lines.count; i++)
		intern_add(
			&builder->place_lines,
			&(struct place_line){ index, file, MIN(site->lines.items[i], UINT32_MAX) },
			sizeof(struct place_line));
}

static void add_hit(struct builder *builder, const struct trace_event *event)
{
	uint32_t function = find_function(builder, event->coverage_hit.function);
	uint32_t index = find_place(builder, function, event->coverage_hit.offset);
	struct place *place = &builder->places.items[index];

	if (place->hit && place->first_hit_ns <= event->time_ns)
		return;
	place->hit = true;
	place->first_hit_ns = event->time_ns;
	place->thread = event->thread;
}

static void count(struct coverage_count *tally, bool hit)
{
	tally->possible++;
	tally->covered += hit;
}

static void add_tally(struct coverage_count *sum, struct coverage_count part)
{
	sum->possible += part.possible;
	sum->covered += part.covered;
}

static bool is_known(const struct place *place)
{
	return place->hit || !place->was_refused;
}

static void note_hit(struct covered_function *function, const struct place *place)
{
	if (!place->hit || (function->hit && function->first_hit_ns <= place->first_hit_ns))
		return;
	function->hit = true;
	function->first_hit_ns = place->first_hit_ns;
	function->thread = place->thread;
}

/* A function that was entered before the capture began shows itself only by its blocks. */
static void settle_functions(struct builder *builder)
{
	struct covered_function *functions = builder->result->functions.items;

	vec_foreach(function, &builder->result->functions)
		function->unprobed = true;
	vec_foreach(place, &builder->places) {
		note_hit(&functions[place->function], place);
		if (is_known(place))
			functions[place->function].unprobed = false;
		if (is_known(place) && place->is_block)
			count(&functions[place->function].blocks, place->hit);
	}
	for (uint32_t id = 1; id <= intern_count(&builder->entries); id++) {
		const struct entry *entry = intern_data(&builder->entries, id);
		const struct place *place = &builder->places.items[entry->place];

		note_hit(&functions[entry->function], place);
		if (is_known(place))
			functions[entry->function].unprobed = false;
	}
}

struct object_line {
	struct covered_line line;
	uint32_t object;
};

static int compare_lines(const void *left, const void *right)
{
	const struct object_line *a = left, *b = right;

	if (a->line.file != b->line.file)
		return strcmp(a->line.file, b->line.file);
	return COMPARE(a->line.line, b->line.line) ?: COMPARE(a->object, b->object) ?:
	       COMPARE(b->line.hit, a->line.hit);
}

/* A line has run if any of its blocks has, in any object. */
static void settle_lines(struct builder *builder)
{
	struct coverage_result *result = builder->result;
	AUTO_VEC VEC(struct object_line) all = { 0 };

	for (uint32_t id = 1; id <= intern_count(&builder->place_lines); id++) {
		const struct place_line *line = intern_data(&builder->place_lines, id);
		const struct place *place = &builder->places.items[line->place];

		if (is_known(place))
			vec_push(&all, (struct object_line){
					       { intern_data(&result->paths, line->file),
						 line->line, place->hit },
					       result->functions.items[place->function].object });
	}
	vec_sort(&all, compare_lines);
	for (size_t i = 0; i < all.count; i++) {
		const struct object_line *item = &all.items[i];
		bool same_line = i && item[-1].line.file == item->line.file &&
				 item[-1].line.line == item->line.line;

		if (!same_line)
			vec_push(&result->lines, item->line);
		vec_last(&result->lines).hit |= item->line.hit;
		if (!same_line || item[-1].object != item->object)
			count(&result->objects.items[item->object].totals.lines, item->line.hit);
	}
}

static int compare_functions(const void *left, const void *right)
{
	const struct covered_function *a = left, *b = right;

	return strcmp(a->file, b->file) ?: COMPARE(a->line, b->line) ?:
	       COMPARE(a->object, b->object) ?: COMPARE(a->offset, b->offset);
}

static void count_function(struct coverage_totals *totals, const struct covered_function *function)
{
	if (!function->unprobed)
		count(&totals->functions, function->hit);
	add_tally(&totals->blocks, function->blocks);
}

/* Walks the two sorted lists side by side. */
static void settle_sources(struct coverage_result *result)
{
	const struct covered_function *functions = result->functions.items;
	const struct covered_line *lines = result->lines.items;
	size_t f = 0, l = 0;

	while (f < result->functions.count || l < result->lines.count) {
		bool function_first =
			l == result->lines.count || (f < result->functions.count &&
						     strcmp(functions[f].file, lines[l].file) < 0);
		struct covered_source source = {
			.path = function_first ? functions[f].file : lines[l].file,
			.first_function = f,
			.first_line = l,
		};

		for (; f < result->functions.count && streq(functions[f].file, source.path); f++) {
			count_function(&source.totals, &functions[f]);
			count_function(&result->objects.items[functions[f].object].totals,
				       &functions[f]);
			count_function(&result->totals, &functions[f]);
		}
		for (; l < result->lines.count && streq(lines[l].file, source.path); l++)
			count(&source.totals.lines, lines[l].hit);
		add_tally(&result->totals.lines, source.totals.lines);
		source.function_count = f - source.first_function;
		source.line_count = l - source.first_line;
		vec_push(&result->sources, source);
	}
}

static void find_other_builds(struct builder *builder)
{
	CLEANUP(intern_clear) struct intern names = { 0 };
	AUTO_VEC VEC(struct covered_object *) first = { 0 };

	vec_foreach(object, &builder->result->objects) {
		uint32_t id = intern_string(&names, path_base(object->path));
		struct covered_object *other;

		if (id > first.count) {
			vec_push(&first, object);
			continue;
		}
		assert(first.items);
		other = first.items[id - 1];
		if (!other->has_other_build)
			notify(builder->source->notifier,
			       "%s is there in different builds (build ids %.12s and %.12s), which "
			       "are counted apart",
			       path_base(object->path), *other->build_id ? other->build_id : "none",
			       *object->build_id ? object->build_id : "none");
		other->has_other_build = object->has_other_build = true;
	}
}

static void builder_clear(struct builder *builder)
{
	intern_clear(&builder->object_keys);
	intern_clear(&builder->function_keys);
	intern_clear(&builder->place_keys);
	intern_clear(&builder->entries);
	intern_clear(&builder->place_lines);
	idmap_clear(&builder->objects);
	idmap_clear(&builder->first_trace);
	vec_free(&builder->places);
}

int coverage_build(struct source *source, struct coverage_result *result, struct error *error)
{
	CLEANUP(builder_clear) struct builder builder = { .source = source, .result = result };
	struct trace_event event;
	int r;

	source_begin(source, MODE_BIT(MODE_COVERAGE));
	while ((r = source_next(source, &event, error)) > 0) {
		if (event.kind == TRACE_COVERAGE_SITE)
			add_site(&builder, &event.coverage_site);
		else if (event.kind == TRACE_COVERAGE_HIT)
			add_hit(&builder, &event);
	}
	if (r < 0)
		return r;
	if (source->narrowed)
		notify(source->notifier,
		       "coverage records only first hits: code that ran first outside the chosen "
		       "threads or time is shown as missed");
	settle_functions(&builder);
	settle_lines(&builder);
	vec_sort(&result->functions, compare_functions);
	settle_sources(result);
	find_other_builds(&builder);
	return 0;
}

void coverage_clear(struct coverage_result *result)
{
	vec_free(&result->objects);
	vec_free(&result->sources);
	vec_free(&result->functions);
	vec_free(&result->lines);
	intern_clear(&result->paths);
}
