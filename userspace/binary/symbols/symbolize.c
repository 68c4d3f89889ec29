#include "binary/symbols/symbolize.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "binary/elf/debug_file.h"
#include "binary/symbols/naming.h"
#include "binary/symbols/symbols.h"
#include "trace/copier.h"

struct object_names {
	struct symbolized_object result;
	struct symbols *symbols;
	struct lines *lines;
	bool layout_is_inferred;
};

struct symbolizer {
	struct trace_copier copier;
	struct trace_reader *reader;
	struct debug_store *store;
	const struct notifier *notifier;
	VEC(struct object_names *) objects; /* by the reader's id; NULL until one lacks something */
	struct idmap counted;		    /* what the results include, by kind and id */
	struct idmap runs; /* from a frame to the start and count of what it became in `frames` */
	frame_list frames;
};

static void load_names(struct symbolizer *c, const struct trace_object *object,
		       struct object_names *names)
{
	CLEANUP(binary_freep)
	struct binary *binary = debug_store_open(c->store, object->build_id, object->path);
	struct error error;
	int r;

	names->result.outcome = object->build_id[0] ? SYMBOLIZE_NOT_FOUND : SYMBOLIZE_NO_BUILD_ID;
	if (!binary)
		return;
	names->layout_is_inferred = !elf_file_has_code(binary->file);
	r = symbols_load(binary, &names->symbols, &error);
	if (r == 0)
		r = lines_load(binary, &names->lines, &error);
	if (r < 0 && r != -ENODATA)
		notify(c->notifier, "cannot use the debug file of %s: %s", object->path,
		       error.text);
	if (names->lines || (names->symbols && !symbols_stripped(names->symbols)))
		names->result.outcome = SYMBOLIZE_FOUND;
}

/* NULL for code that is in no ELF file. */
static struct object_names *names_of(struct symbolizer *c, uint32_t id)
{
	const struct trace_object *object = trace_object(c->reader, id);

	if (!id || (object->kind != TRACE_OBJECT_FILE && object->kind != TRACE_OBJECT_VDSO))
		return NULL;
	vec_extend(&c->objects, id + 1);
	if (!c->objects.items[id]) {
		c->objects.items[id] = xcalloc(1, sizeof(struct object_names));
		c->objects.items[id]->result.object = id;
		load_names(c, object, c->objects.items[id]);
	}
	return c->objects.items[id];
}

/* Where offsets had to be inferred, only a function that starts where the trace says is trusted. */
static const struct symbol *symbol_of(const struct object_names *names,
				      const struct trace_function *function)
{
	const struct symbol *symbol =
		names && names->symbols ? symbols_find(names->symbols, function->offset) : NULL;

	if (symbol && names->layout_is_inferred && symbol->offset != function->offset)
		return NULL;
	return symbol;
}

static void count_once(struct symbolizer *c, enum trace_definition kind, uint32_t id,
		       uint64_t *count)
{
	*count += !idmap_get(&c->counted, idmap_pair(kind, id));
	idmap_set(&c->counted, idmap_pair(kind, id), 1);
}

/*
 * The bounds of a function without a name may have been inferred, and take in its neighbours. So
 * the one that holds the frame's own offset is the right one.
 */
static uint64_t start_of(struct symbolizer *c, const struct trace_function *function,
			 uint64_t offset)
{
	const struct object_names *names =
		function->offset && !function->name[0] ? names_of(c, function->object) : NULL;
	const struct symbol *holder;

	if (!symbol_of(names, function) || offset < function->offset)
		return function->offset;
	holder = symbols_find(names->symbols, offset);
	return holder ? holder->offset : offset;
}

static uint32_t copy_function(struct symbolizer *c, uint32_t id, uint64_t start)
{
	struct trace_function function = *trace_function(c->reader, id);
	bool lacks = start && (!function.name[0] || !function.file[0]);
	struct object_names *names = lacks ? names_of(c, function.object) : NULL;
	const struct symbol *symbol;
	struct source_frame declared;

	function.offset = start;
	symbol = symbol_of(names, &function);
	function.object = trace_copier_id(&c->copier, TRACE_DEF_OBJECT, function.object);
	if (names && symbol && names->lines &&
	    lines_find_declaration(names->lines, symbol->offset, &declared)) {
		function.file = declared.file;
		function.line = declared.line;
	}
	if (!names || function.name[0])
		return trace_define_function(c->copier.writer, &function);
	if (!symbol || !symbol->name) {
		count_once(c, TRACE_DEF_FUNCTION, id, &names->result.unnamed);
		return trace_define_function(c->copier.writer, &function);
	}
	count_once(c, TRACE_DEF_FUNCTION, id, &names->result.named);
	function.offset = symbol->offset;
	return naming_define_function(c->copier.writer, function, symbol->name);
}

/* One frame becomes several where code was inlined. `is_bare`: none is inlined in it yet. */
static uint64_t expand_frame(struct symbolizer *c, uint32_t id, bool is_bare)
{
	struct trace_frame frame = *trace_frame(c->reader, id);
	const struct trace_function *function = trace_function(c->reader, frame.function);
	bool lacks = is_bare && !frame.file[0] && !(frame.flags & TRACE_FRAME_INLINE);
	uint64_t key = idmap_pair(id, lacks), run = idmap_get(&c->runs, key);
	size_t start = c->frames.count;
	struct object_names *names;
	struct source_frame sources[LINES_MAX_INLINE];
	size_t count = 0;
	uint64_t own_start;

	if (run)
		return run;
	own_start = start_of(c, function, frame.offset);
	names = lacks ? names_of(c, function->object) : NULL;
	if (names && names->lines && symbol_of(names, function))
		count = lines_find(names->lines, frame.offset, sources);
	frame.function = own_start == function->offset
				 ? trace_copier_id(&c->copier, TRACE_DEF_FUNCTION, frame.function)
				 : copy_function(c, frame.function, own_start);
	naming_add_frames(c->copier.writer, sources, count,
			  trace_copier_id(&c->copier, TRACE_DEF_OBJECT, function->object), frame,
			  &c->frames);
	if (count)
		count_once(c, TRACE_DEF_FRAME, id, &names->result.placed);
	run = idmap_pair(start, c->frames.count - start);
	idmap_set(&c->runs, key, run);
	return run;
}

static uint32_t copy_stack(struct symbolizer *c, uint32_t id)
{
	const struct trace_stack *stack = trace_stack(c->reader, id);
	enum trace_partial partial = stack->partial;
	uint32_t frames[TRACE_MAX_DEPTH];
	size_t first = TRACE_MAX_DEPTH;

	for (bool is_bare = true; stack->depth; stack = trace_stack(c->reader, stack->parent)) {
		uint64_t run = expand_frame(c, stack->frame, is_bare);

		if ((uint32_t)run > first) {
			partial = TRACE_PARTIAL_TOO_DEEP;
			break;
		}
		first -= (uint32_t)run;
		memcpy(frames + first, c->frames.items + (run >> 32),
		       (uint32_t)run * sizeof(*frames));
		is_bare = !(trace_frame(c->reader, stack->frame)->flags & TRACE_FRAME_INLINE);
	}
	return trace_define_stack(c->copier.writer, frames + first, TRACE_MAX_DEPTH - first,
				  partial);
}

static uint32_t define(void *context, enum trace_definition kind, uint32_t id)
{
	struct symbolizer *c = context;

	if (kind == TRACE_DEF_FUNCTION)
		return copy_function(c, id, trace_function(c->reader, id)->offset);
	return kind == TRACE_DEF_STACK ? copy_stack(c, id)
				       : trace_copier_define(&c->copier, kind, id);
}

static void forget_runs(void *context)
{
	struct symbolizer *c = context;

	idmap_clear(&c->runs);
	vec_free(&c->frames);
}

static void symbolizer_clear(struct symbolizer *c)
{
	vec_foreach(names, &c->objects) {
		if (!*names)
			continue;
		symbols_free((*names)->symbols);
		lines_free((*names)->lines);
		free(*names);
	}
	vec_free(&c->objects);
	idmap_clear(&c->counted);
	trace_copier_clear(&c->copier);
}

int symbolize(struct trace_reader *reader, struct debug_store *store,
	      const struct notifier *notifier, int fd, symbolize_report *report,
	      struct error *error)
{
	CLEANUP(symbolizer_clear)
	struct symbolizer c = { .copier = { .reader = reader,
					    .define = define,
					    .forget = forget_runs,
					    .context = &c },
				.reader = reader,
				.store = store,
				.notifier = notifier };
	struct trace_event event;
	int r = trace_copier_start(&c.copier, fd, trace_reader_header(reader, 0), error);

	while (r == 0 && (r = trace_reader_next(reader, &event, error)) > 0)
		r = trace_copier_write(&c.copier, &event, error);
	r = r
		    ?: trace_copier_finish(&c.copier, MODE_BIT(MODE_COUNT) - 1,
					   trace_reader_summary(reader)->end_ns, error);
	vec_foreach(names, &c.objects)
		if (r == 0 && *names)
			vec_push(report, (*names)->result);
	return r;
}
