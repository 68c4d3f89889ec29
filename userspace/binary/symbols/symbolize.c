#include "binary/symbols/symbolize.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "binary/elf/debug_file.h"
#include "binary/symbols/naming.h"
#include "binary/symbols/symbols.h"
#include "trace/schema.h"

#include <semaphore.h>

#define EVENTS_PER_TICK 1024

struct object_names {
	struct symbolized_object result;
	struct symbols *symbols;
	struct lines *lines;
	bool layout_is_inferred;
};

/* Definitions are copied at their first use, and again in each generation of the writer. */
struct copier {
	struct trace_reader *reader;
	struct trace_writer *writer;
	struct debug_store *store;
	const struct notifier *notifier;
	VEC(struct object_names *) objects; /* by the reader's id; NULL until one lacks something */
	struct idmap counted;		    /* what the results include, by kind and id */
	uint64_t lost[MODE_COUNT];	    /* in the events that were copied */

	uint64_t generation;
	VEC(uint32_t) ids[TRACE_DEF_COUNT];
	struct idmap runs; /* from a frame to the start and count of what it became in `frames` */
	frame_list frames;
};

static uint32_t copy(struct copier *c, enum trace_definition kind, uint32_t id);

static void load_names(struct copier *c, const struct trace_object *object,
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
static struct object_names *names_of(struct copier *c, uint32_t id)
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

static void count_once(struct copier *c, enum trace_definition kind, uint32_t id, uint64_t *count)
{
	*count += !idmap_get(&c->counted, idmap_pair(kind, id));
	idmap_set(&c->counted, idmap_pair(kind, id), 1);
}

/*
 * The bounds of a function without a name may have been inferred, and take in its neighbours. So
 * the one that holds the frame's own offset is the right one.
 */
static uint64_t start_of(struct copier *c, const struct trace_function *function, uint64_t offset)
{
	const struct object_names *names =
		function->offset && !function->name[0] ? names_of(c, function->object) : NULL;
	const struct symbol *holder;

	if (!symbol_of(names, function) || offset < function->offset)
		return function->offset;
	holder = symbols_find(names->symbols, offset);
	return holder ? holder->offset : offset;
}

static uint32_t copy_function(struct copier *c, uint32_t id, uint64_t start)
{
	struct trace_function function = *trace_function(c->reader, id);
	bool lacks = start && (!function.name[0] || !function.file[0]);
	struct object_names *names = lacks ? names_of(c, function.object) : NULL;
	const struct symbol *symbol;
	struct source_frame declared;

	function.offset = start;
	symbol = symbol_of(names, &function);
	function.object = copy(c, TRACE_DEF_OBJECT, function.object);
	if (names && symbol && names->lines &&
	    lines_find_declaration(names->lines, symbol->offset, &declared)) {
		function.file = declared.file;
		function.line = declared.line;
	}
	if (!names || function.name[0])
		return trace_define_function(c->writer, &function);
	if (!symbol || !symbol->name) {
		count_once(c, TRACE_DEF_FUNCTION, id, &names->result.unnamed);
		return trace_define_function(c->writer, &function);
	}
	count_once(c, TRACE_DEF_FUNCTION, id, &names->result.named);
	function.offset = symbol->offset;
	return naming_define_function(c->writer, function, symbol->name);
}

/* One frame becomes several where code was inlined. `is_bare`: none is inlined in it yet. */
static uint64_t expand_frame(struct copier *c, uint32_t id, bool is_bare)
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
				 ? copy(c, TRACE_DEF_FUNCTION, frame.function)
				 : copy_function(c, frame.function, own_start);
	naming_add_frames(c->writer, sources, count, copy(c, TRACE_DEF_OBJECT, function->object),
			  frame, &c->frames);
	if (count)
		count_once(c, TRACE_DEF_FRAME, id, &names->result.placed);
	run = idmap_pair(start, c->frames.count - start);
	idmap_set(&c->runs, key, run);
	return run;
}

static uint32_t copy_stack(struct copier *c, uint32_t id)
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
	return trace_define_stack(c->writer, frames + first, TRACE_MAX_DEPTH - first, partial);
}

static void copy_fields(struct copier *c, const struct trace_schema *schema, void *record)
{
	for (size_t i = 0; i < schema->field_count; i++) {
		const struct trace_field *field = &schema->fields[i];
		uint32_t *id = (uint32_t *)((char *)record + field->offset);

		if (field->type == TRACE_FIELD_ID)
			*id = copy(c, field->target, *id);
	}
}

static uint32_t define(struct copier *c, enum trace_definition kind, uint32_t id)
{
	struct trace_thread thread;
	struct trace_frame frame;

	switch (kind) {
	case TRACE_DEF_OBJECT:
		return trace_define_object(c->writer, trace_object(c->reader, id));
	case TRACE_DEF_FUNCTION:
		return copy_function(c, id, trace_function(c->reader, id)->offset);
	case TRACE_DEF_FRAME:
		frame = *trace_frame(c->reader, id);
		copy_fields(c, trace_definition_schema(kind), &frame);
		return trace_define_frame(c->writer, &frame);
	case TRACE_DEF_STACK:
		return copy_stack(c, id);
	case TRACE_DEF_PROCESS:
		return trace_define_process(c->writer, trace_process(c->reader, id));
	case TRACE_DEF_THREAD:
		thread = *trace_thread(c->reader, id);
		copy_fields(c, trace_definition_schema(kind), &thread);
		return trace_define_thread(c->writer, &thread);
	default:
		return 0;
	}
}

static uint32_t copy(struct copier *c, enum trace_definition kind, uint32_t id)
{
	vec_extend(&c->ids[kind], id + 1);
	if (id && !c->ids[kind].items[id]) {
		uint32_t new_id = define(c, kind, id);

		c->ids[kind].items[id] = new_id;
	}
	return c->ids[kind].items[id];
}

static void forget_ids(struct copier *c)
{
	for (int kind = 0; kind < TRACE_DEF_COUNT; kind++)
		vec_free(&c->ids[kind]);
	idmap_clear(&c->runs);
	vec_free(&c->frames);
}

static void copier_clear(struct copier *c)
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
	forget_ids(c);
	trace_writer_free(c->writer);
}

struct request {
	sem_t answered;
	int result;
	struct error *error;
};

static void answer(void *context, int result, const struct error *error)
{
	struct request *request = context;

	if (result < 0)
		request->result = error_set(request->error, result, "%s", error->text);
	sem_post(&request->answered);
}

static int wait_for(void (*ask)(struct trace_writer *, uint64_t, struct trace_done),
		    struct trace_writer *writer, uint64_t now_ns, struct error *error)
{
	struct request request = { .error = error };

	sem_init(&request.answered, 0, 0);
	ask(writer, now_ns, (struct trace_done){ .call = answer, .context = &request });
	TEMP_FAILURE_RETRY(sem_wait(&request.answered));
	sem_destroy(&request.answered);
	return request.result;
}

/* Unlike a capture, a copy can wait for the disk, and so loses nothing. */
static int keep_pace(struct copier *c, uint64_t now_ns, struct error *error)
{
	int r = trace_writer_tick(c->writer, now_ns, error);

	if (r == 0 && trace_writer_congested(c->writer))
		r = wait_for(trace_writer_flush, c->writer, now_ns, error);
	if (c->generation != trace_writer_generation(c->writer))
		forget_ids(c);
	c->generation = trace_writer_generation(c->writer);
	return r;
}

static int copy_events(struct copier *c, struct error *error)
{
	struct trace_event event;
	int r;

	for (uint64_t count = 0; (r = trace_reader_next(c->reader, &event, error)) > 0; count++) {
		if (count % EVENTS_PER_TICK == 0 && (r = keep_pace(c, event.time_ns, error)) < 0)
			break;
		if (event.kind == TRACE_LOST && event.lost.mode < MODE_COUNT)
			c->lost[event.lost.mode] += event.lost.count;
		event.thread = copy(c, TRACE_DEF_THREAD, event.thread);
		copy_fields(c, trace_event_schema(event.kind), &event);
		trace_write(c->writer, &event, TRACE_QUEUED);
	}
	return r;
}

static int finish(struct copier *c, struct error *error)
{
	const struct trace_summary *summary = trace_reader_summary(c->reader);

	for (int mode = 0; mode < MODE_COUNT; mode++) {
		const struct trace_counts *counts = &summary->mode_counts[mode];

		trace_count_filtered(c->writer, mode, counts->filtered);
		trace_count_missing(c->writer, mode,
				    counts->lost - MIN(c->lost[mode], counts->lost),
				    counts->overwritten);
	}
	return wait_for(summary->complete ? trace_writer_finish : trace_writer_flush, c->writer,
			summary->end_ns, error);
}

int symbolize(struct trace_reader *reader, struct debug_store *store,
	      const struct notifier *notifier, int fd, symbolize_report *report,
	      struct error *error)
{
	const struct flush_options flush = { .policy = FLUSH_STREAM,
					     .size = 1 << 20,
					     .buffer_size = 64 << 10,
					     .buffer_max = 256,
					     .sync = SYNC_STOP };
	CLEANUP(copier_clear)
	struct copier c = { .reader = reader, .store = store, .notifier = notifier };
	int r = trace_writer_new(fd, trace_reader_header(reader, 0), &flush, &c.writer, error);

	r = r ?: copy_events(&c, error) ?: finish(&c, error);
	vec_foreach(names, &c.objects)
		if (r == 0 && *names)
			vec_push(report, (*names)->result);
	return r;
}
