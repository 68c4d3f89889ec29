#include "trace/dictionary.h"

#include "base/alloc.h"

/* One damaged byte costs a whole block of names, so they are kept fairly small. */
#define DEFINITIONS_BLOCK_SIZE 16384

/* The rows of a stack's schema. */
enum {
	STACK_PARENT,
	STACK_FRAME,
	STACK_PARTIAL,
	STACK_FIELDS,
};

void dictionary_seal(struct dictionary *dictionary)
{
	struct record_encoder *encoder = &dictionary->encoder;
	struct chunk_head head = {
		.kind = CHUNK_DEFINITIONS,
		.lane = dictionary->lane,
		.generation = dictionary->generation,
	};

	if (!encoder->bytes.count)
		return;
	queue_push(dictionary->queue, block_new(head, encoder->bytes.items, encoder->bytes.count));
	dictionary->sealed_bytes += encoder->bytes.count;
	record_encoder_reset(encoder);
}

static void seal_if_full(struct dictionary *dictionary)
{
	if (dictionary->encoder.bytes.count >= DEFINITIONS_BLOCK_SIZE)
		dictionary_seal(dictionary);
}

uint32_t dictionary_text(struct dictionary *dictionary, const char *text)
{
	struct intern *table = &dictionary->tables[TRACE_DEF_TEXT];
	uint32_t known = intern_count(table), id;
	size_t length;

	if (!text || !*text)
		return 0;
	length = strnlen(text, TRACE_MAX_TEXT);
	id = intern_add(table, text, length);
	if (id > known) {
		record_put_text(&dictionary->encoder, id, text, length);
		seal_if_full(dictionary);
	}
	return id;
}

static uint32_t define_values(struct dictionary *dictionary, enum trace_definition kind,
			      const uint64_t *values, size_t count)
{
	struct intern *table = &dictionary->tables[kind];
	uint32_t known = intern_count(table);
	uint32_t id = intern_add(table, values, count * sizeof(*values));

	if (id > known) {
		record_put_definition(&dictionary->encoder, kind, id, values);
		seal_if_full(dictionary);
	}
	return id;
}

uint32_t dictionary_define(struct dictionary *dictionary, enum trace_definition kind,
			   const void *record)
{
	const struct trace_schema *schema = trace_definition_schema(kind);
	uint64_t values[TRACE_MAX_FIELDS];

	for (size_t i = 0; i < schema->field_count; i++) {
		const struct trace_field *field = &schema->fields[i];

		if (field->type == TRACE_FIELD_TEXT)
			values[i] = dictionary_text(dictionary, trace_field_text(field, record));
		else
			values[i] = trace_field_number(field, record);
	}
	return define_values(dictionary, kind, values, schema->field_count);
}

static uint32_t define_node(struct dictionary *dictionary, uint32_t parent, uint32_t frame,
			    enum trace_partial partial)
{
	const uint64_t values[STACK_FIELDS] = { parent, frame, partial };

	return define_values(dictionary, TRACE_DEF_STACK, values, STACK_FIELDS);
}

uint32_t dictionary_stack(struct dictionary *dictionary, const uint32_t *frames, size_t count,
			  enum trace_partial partial)
{
	struct dictionary_step *path;
	size_t depth = 0;
	uint32_t root;

	if (count > TRACE_MAX_DEPTH) {
		frames += count - TRACE_MAX_DEPTH;
		count = TRACE_MAX_DEPTH;
		partial = TRACE_PARTIAL_TOO_DEEP;
	}
	root = define_node(dictionary, 0, 0, partial);
	vec_reserve(&dictionary->path, count + 1);
	path = dictionary->path.items;
	if (dictionary->path.count && path[0].stack == root)
		while (depth < count && depth + 1 < dictionary->path.count &&
		       path[depth + 1].frame == frames[depth])
			depth++;
	path[0].stack = root;
	for (; depth < count; depth++) {
		path[depth + 1].frame = frames[depth];
		path[depth + 1].stack =
			define_node(dictionary, path[depth].stack, frames[depth], partial);
	}
	dictionary->path.count = count + 1;
	return path[count].stack;
}

/* NULL for id 0, or one that was never given. */
static const void *find(const struct dictionary *dictionary, enum trace_definition kind,
			uint32_t id)
{
	const struct intern *table = &dictionary->tables[kind];

	return id && id <= intern_count(table) ? intern_data(table, id) : NULL;
}

bool dictionary_stack_is_whole(const struct dictionary *dictionary, uint32_t stack)
{
	const uint64_t *node = find(dictionary, TRACE_DEF_STACK, stack);

	return node && node[STACK_PARTIAL] == TRACE_WHOLE;
}

/* In a loop, since a stack is too deep to recurse over. */
static uint32_t import_stack(struct dictionary *dictionary, const struct dictionary *source,
			     const uint64_t *node)
{
	uint32_t frames[TRACE_MAX_DEPTH];
	size_t first = TRACE_MAX_DEPTH;

	while (node[STACK_PARENT]) {
		frames[--first] =
			dictionary_import(dictionary, source, TRACE_DEF_FRAME, node[STACK_FRAME]);
		node = find(source, TRACE_DEF_STACK, node[STACK_PARENT]);
	}
	return dictionary_stack(dictionary, frames + first, TRACE_MAX_DEPTH - first,
				node[STACK_PARTIAL]);
}

uint32_t dictionary_import(struct dictionary *dictionary, const struct dictionary *source,
			   enum trace_definition kind, uint32_t id)
{
	const struct trace_schema *schema = trace_definition_schema(kind);
	const void *original = find(source, kind, id);
	uint64_t values[TRACE_MAX_FIELDS];

	if (!original)
		return 0;
	if (kind == TRACE_DEF_TEXT)
		return dictionary_text(dictionary, original);
	if (kind == TRACE_DEF_STACK)
		return import_stack(dictionary, source, original);
	memcpy(values, original, schema->field_count * sizeof(*values));
	for (size_t i = 0; i < schema->field_count; i++) {
		const struct trace_field *field = &schema->fields[i];

		if (field->type == TRACE_FIELD_ID || field->type == TRACE_FIELD_TEXT)
			values[i] = dictionary_import(dictionary, source, field->target, values[i]);
	}
	return define_values(dictionary, kind, values, schema->field_count);
}

struct kept_definition *dictionary_copy_out(const struct dictionary *dictionary,
					    enum trace_definition kind, uint32_t id)
{
	const struct trace_schema *schema = trace_definition_schema(kind);
	const uint64_t *values = find(dictionary, kind, id);
	struct kept_definition *kept;

	if (!values)
		return NULL;
	kept = kept_definition_new(kind);
	if (kind == TRACE_DEF_TEXT)
		kept->text = xstrdup((const char *)values);
	for (size_t i = 0; i < kept->field_count; i++) {
		const struct trace_field *field = &schema->fields[i];

		if (field->type == TRACE_FIELD_ID || field->type == TRACE_FIELD_TEXT)
			kept->fields[i].target =
				dictionary_copy_out(dictionary, field->target, values[i]);
		else
			kept->fields[i].number = values[i];
	}
	return kept;
}

uint32_t dictionary_copy_in(struct dictionary *dictionary, const struct kept_definition *kept)
{
	uint64_t values[TRACE_MAX_FIELDS];

	if (!kept)
		return 0;
	if (kept->kind == TRACE_DEF_TEXT)
		return dictionary_text(dictionary, kept->text);
	for (size_t i = 0; i < kept->field_count; i++)
		values[i] = kept->fields[i].number
				    ?: dictionary_copy_in(dictionary, kept->fields[i].target);
	return define_values(dictionary, kept->kind, values, kept->field_count);
}

size_t dictionary_memory(const struct dictionary *dictionary)
{
	size_t sum = 0;

	for (int kind = 0; kind < TRACE_DEF_COUNT; kind++)
		sum += intern_memory(&dictionary->tables[kind]);
	return sum;
}

size_t dictionary_encoded_size(const struct dictionary *dictionary)
{
	return dictionary->sealed_bytes + dictionary->encoder.bytes.count;
}

void dictionary_renew(struct dictionary *dictionary)
{
	dictionary_seal(dictionary);
	for (int kind = 0; kind < TRACE_DEF_COUNT; kind++)
		intern_clear(&dictionary->tables[kind]);
	vec_free(&dictionary->encoder.bytes);
	vec_free(&dictionary->path);
	dictionary->sealed_bytes = 0;
	dictionary->generation++;
}
