#include "runtimes/frame_names.h"

#include "base/alloc.h"

#define PLACES_MAX 262144

static uint32_t define(struct trace_writer *writer, const struct runtime_ops *runtime,
		       const struct script_frame *source)
{
	AUTO_FREE char *unknown = xasprintf("[%s]", runtime->name);
	struct trace_object object = { .path = source->file ?: unknown,
				       .kind = TRACE_OBJECT_SCRIPT };
	struct trace_function function = { .name = source->name ?: unknown,
					   .file = source->file,
					   .line = source->first_line,
					   .object = trace_define_object(writer, &object) };
	struct trace_frame frame = { .function = trace_define_function(writer, &function),
				     .file = source->file,
				     .line = source->line };

	return trace_define_frame(writer, &frame);
}

/* 0 if the place has no name, which the rest of its description may yet give it. */
static uint64_t define_run(struct frame_names *names, struct trace_writer *writer,
			   const struct runtime_ops *runtime, const struct description *code,
			   uint32_t place, bool *is_provisional)
{
	AUTO_VEC script_frame_list sources = { 0 };
	size_t start = names->runs.count;

	runtime->name_place(code, place, &sources);
	vec_foreach(source, &sources) {
		vec_push(&names->runs, define(writer, runtime, source));
		*is_provisional |= source->is_provisional;
		free(source->name);
		free(source->file);
	}
	return sources.count ? idmap_pair(start, sources.count) : 0;
}

void frame_names_add(struct frame_names *names, struct trace_writer *writer,
		     const struct runtime_ops *runtime, struct runtime_frame frame,
		     frame_list *frames)
{
	const struct description *code = descriptions_find(&names->descriptions, frame.code);
	uint64_t generation = trace_writer_generation(writer), run = 0;

	if (names->places.generation != generation || names->runs.count > (size_t)4 * PLACES_MAX) {
		cache_clear(&names->places);
		vec_free(&names->runs);
	}
	names->places.generation = generation;
	names->places.limit = PLACES_MAX;
	if (code) {
		uint64_t key = idmap_pair(code->number, frame.place);
		bool is_provisional = false;

		run = cache_get(&names->places, key);
		if (!run &&
		    (run = define_run(names, writer, runtime, code, frame.place,
				      &is_provisional)) &&
		    !is_provisional)
			cache_add(&names->places, key, run);
	}
	for (uint32_t i = 0; i < (uint32_t)run; i++)
		vec_push(frames, names->runs.items[(run >> 32) + i]);
	if (!run)
		vec_push(frames, define(writer, runtime, &(struct script_frame){ 0 }));
}

void frame_names_clear(struct frame_names *names)
{
	descriptions_clear(&names->descriptions);
	cache_clear(&names->places);
	vec_free(&names->runs);
}
