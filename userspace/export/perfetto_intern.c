#include "export/perfetto_intern.h"

#include "analysis/profile.h"
#include "base/text.h"
#include "export/perfetto_fields.h"

/* Ids are the trace's plus this, as 0 means none and three frames are our own. */
enum {
	FRAME_PARTIAL = 1,
	FRAME_NO_STACK,
	FRAME_TRACER_OVERHEAD, /* also the id of the callstack that has only this frame */
	FIRST_ID,
};

#define STACK_TEXT_FRAMES 128
#define BUILD_ID_MAX 64

void perfetto_interner_clear(struct perfetto_interner *interner)
{
	protobuf_clear(&interner->pending);
	intern_clear(&interner->texts);
	vec_free(&interner->tables_of_text);
	idmap_clear(&interner->defined);
	idmap_clear(&interner->stack_texts);
}

static size_t begin_definition(struct perfetto_interner *interner, uint32_t table, uint64_t id)
{
	size_t start = protobuf_begin(&interner->pending, table);

	protobuf_number(&interner->pending, INTERNED_ID, id);
	return start;
}

static uint32_t intern_bytes(struct perfetto_interner *interner, uint32_t table, const void *data,
			     size_t size, bool escape)
{
	uint32_t id = intern_add(&interner->texts, data, size);
	size_t start;

	vec_extend(&interner->tables_of_text, (size_t)id + 1);
	if (interner->tables_of_text.items[id] & (1u << table))
		return id;
	interner->tables_of_text.items[id] |= 1u << table;
	start = begin_definition(interner, table, id);
	if (escape)
		protobuf_text(&interner->pending, INTERNED_TEXT, intern_data(&interner->texts, id));
	else
		protobuf_bytes(&interner->pending, INTERNED_TEXT, data, size);
	protobuf_end(&interner->pending, start);
	return id;
}

uint32_t perfetto_intern_text(struct perfetto_interner *interner, uint32_t table, const char *text)
{
	return intern_bytes(interner, table, text, strlen(text), true);
}

static bool first_use(struct perfetto_interner *interner, uint32_t table, uint32_t id)
{
	if (idmap_get(&interner->defined, idmap_pair(table, id)))
		return false;
	idmap_set(&interner->defined, idmap_pair(table, id), true);
	return true;
}

static uint32_t intern_build_id(struct perfetto_interner *interner, const char *hex)
{
	uint8_t bytes[BUILD_ID_MAX] = { 0 };
	size_t size = MIN(strlen(hex) / 2, sizeof(bytes));

	for (size_t i = 0; i < size; i++)
		bytes[i] = strtoul((char[]){ hex[2 * i], hex[2 * i + 1], '\0' }, NULL, 16);
	return intern_bytes(interner, INTERNED_BUILD_ID, bytes, size, false);
}

static uint32_t intern_mapping(struct perfetto_interner *interner, uint32_t object_id)
{
	const struct trace_object *object = trace_object(interner->source->reader, object_id);
	uint32_t id = object_id + FIRST_ID, path, build_id;
	size_t start;

	if (!first_use(interner, INTERNED_MAPPING, id))
		return id;
	/* Perfetto puts a slash before each part of a path. */
	path = perfetto_intern_text(interner, INTERNED_PATH, object->path + (*object->path == '/'));
	build_id = intern_build_id(interner, object->build_id);
	start = begin_definition(interner, INTERNED_MAPPING, id);
	protobuf_number(&interner->pending, MAPPING_BUILD_ID, build_id);
	protobuf_number(&interner->pending, MAPPING_PATH, path);
	protobuf_end(&interner->pending, start);
	return id;
}

static uint32_t intern_frame(struct perfetto_interner *interner, uint32_t id, const char *name,
			     uint32_t object, uint64_t offset)
{
	uint32_t name_id, mapping;
	size_t start;

	if (!first_use(interner, INTERNED_FRAME, id))
		return id;
	name_id = perfetto_intern_text(interner, INTERNED_FUNCTION_NAME, name);
	mapping = intern_mapping(interner, object);
	start = begin_definition(interner, INTERNED_FRAME, id);
	protobuf_number(&interner->pending, FRAME_NAME, name_id);
	protobuf_number(&interner->pending, FRAME_MAPPING, mapping);
	protobuf_number(&interner->pending, FRAME_OFFSET, offset);
	protobuf_end(&interner->pending, start);
	return id;
}

static id_list intern_frames(struct perfetto_interner *interner, uint32_t stack)
{
	const struct trace_reader *reader = interner->source->reader;
	const id_list *frames = source_stack(interner->source, stack);
	id_list ids = { 0 };

	if (trace_stack(reader, stack)->partial)
		vec_push(&ids, intern_frame(interner, FRAME_PARTIAL, "[partial]", 0, 0));
	vec_foreach(id, frames) {
		const struct trace_frame *frame = trace_frame(reader, *id);

		vec_push(&ids, intern_frame(interner, *id + FIRST_ID,
					    trace_function_name(reader, frame->function),
					    trace_function(reader, frame->function)->object,
					    frame->offset));
	}
	if (!ids.count)
		vec_push(&ids, intern_frame(interner, FRAME_NO_STACK, "[no stack]", 0, 0));
	return ids;
}

uint64_t perfetto_intern_callstack(struct perfetto_interner *interner, uint32_t stack,
				   bool is_overhead)
{
	AUTO_VEC id_list frames = { 0 };
	uint32_t id = is_overhead ? FRAME_TRACER_OVERHEAD : stack + FIRST_ID;
	size_t start;

	if (!first_use(interner, INTERNED_CALLSTACK, id))
		return id;
	if (is_overhead)
		vec_push(&frames, intern_frame(interner, id, TRACER_OVERHEAD_LABEL, 0, 0));
	else
		frames = intern_frames(interner, stack);
	start = begin_definition(interner, INTERNED_CALLSTACK, id);
	vec_foreach(frame, &frames)
		protobuf_number(&interner->pending, CALLSTACK_FRAME, *frame);
	protobuf_end(&interner->pending, start);
	return id;
}

typedef VEC(char) text_buffer;

static void append_line(text_buffer *text, const char *line)
{
	AUTO_FREE char *escaped = text_escape(line);

	if (text->count)
		vec_push(text, '\n');
	for (const char *c = escaped; *c; c++)
		vec_push(text, *c);
}

uint32_t perfetto_intern_stack_text(struct perfetto_interner *interner, uint32_t stack)
{
	const struct trace_reader *reader = interner->source->reader;
	uint32_t id = idmap_get(&interner->stack_texts, stack);
	AUTO_VEC text_buffer text = { 0 };
	const id_list *frames;

	if (id)
		return id;
	frames = source_stack(interner->source, stack);
	for (size_t i = 0; i < MIN(frames->count, STACK_TEXT_FRAMES); i++)
		append_line(&text, trace_frame_name(reader, frames->items[frames->count - 1 - i]));
	if (trace_stack(reader, stack)->partial || frames->count > STACK_TEXT_FRAMES)
		append_line(&text, "[partial]");
	id = intern_bytes(interner, INTERNED_ARG_TEXT, text.items ?: "", text.count, false);
	idmap_set(&interner->stack_texts, stack, id);
	return id;
}
