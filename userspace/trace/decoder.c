#include "trace/decoder.h"

#include "base/alloc.h"
#include "trace/late_names.h"
#include "trace/reader.h"

static struct trace_event blank_event(const struct catalog *catalog, const struct event_plan *plan,
				      int kind)
{
	static const uint64_t no_numbers[1];
	struct trace_event blank;

	memset(&blank, 0, sizeof(blank));
	blank.kind = kind;
	for (uint32_t texts = plan->texts; texts;)
		*(const char **)((char *)&blank + plan->schema->fields[take_field(&texts)].offset) =
			catalog_get(catalog, TRACE_DEF_TEXT, 0);
	for (uint32_t lists = plan->lists; lists;)
		*(struct trace_numbers *)((char *)&blank +
					  plan->schema->fields[take_field(&lists)].offset) =
			(struct trace_numbers){ .items = no_numbers };
	return blank;
}

void decoder_init(struct decoder *decoder, struct catalog *catalog,
		  const struct trace_source *source, uint8_t lane)
{
	*decoder = (struct decoder){ .catalog = catalog, .lane = lane };
	scanner_init(&decoder->scanner, source);
	event_plans_fill(decoder->plans);
	for (int kind = 0; kind < TRACE_KIND_COUNT; kind++)
		decoder->blanks[kind] = blank_event(catalog, &decoder->plans[kind], kind);
}

static void forget_ids(struct decoder *decoder)
{
	for (int kind = 0; kind < TRACE_DEF_COUNT; kind++)
		vec_free(&decoder->dense_ids[kind]);
	memset(decoder->same_ids, 0, sizeof(decoder->same_ids));
	idmap_clear(&decoder->sparse_ids);
	vec_free(&decoder->held_texts);
	vec_free(&decoder->held_text_starts);
}

void decoder_release(struct decoder *decoder)
{
	scanner_release(&decoder->scanner);
	forget_ids(decoder);
	for (size_t i = 0; i < ARRAY_SIZE(decoder->numbers); i++)
		free(TAKE(decoder->numbers[i]));
}

static void remember_id(struct decoder *decoder, enum trace_definition kind, uint32_t id,
			uint32_t known)
{
	if (id != decoder->dense_ids[kind].count + 1) {
		idmap_set(&decoder->sparse_ids, idmap_pair(kind, id), known);
		return;
	}
	vec_push(&decoder->dense_ids[kind], known);
	decoder->same_ids[kind] += id == known && id == decoder->same_ids[kind] + 1;
}

static uint32_t resolve_sparse(struct decoder *decoder, enum trace_definition kind, uint64_t id)
{
	uint32_t known =
		id <= UINT32_MAX ? idmap_get(&decoder->sparse_ids, idmap_pair(kind, id)) : 0;

	if (known)
		return known;
	if (kind == TRACE_DEF_TEXT && id <= decoder->held_text_starts.count)
		return catalog_add_text(decoder->catalog,
					decoder->held_texts.items +
						decoder->held_text_starts.items[id - 1],
					SIZE_MAX);
	decoder->lacks_definitions = true;
	return catalog_damaged(decoder->catalog, kind);
}

static inline uint32_t resolve(struct decoder *decoder, enum trace_definition kind, uint64_t id)
{
	if (id <= decoder->same_ids[kind])
		return id;
	if (id <= decoder->dense_ids[kind].count)
		return decoder->dense_ids[kind].items[id - 1];
	return decoder->skipped_kinds & 1u << kind ? 0 : resolve_sparse(decoder, kind, id);
}

static inline struct trace_numbers get_list(uint64_t **room, uint64_t count,
					    struct record_cursor *record)
{
	if (count > MIN(cursor_left(record), TRACE_MAX_NUMBERS)) {
		record->malformed = true;
		count = 0;
	}
	if (!*room)
		*room = xmalloc(TRACE_MAX_NUMBERS * sizeof(**room));
	for (size_t i = 0; i < count; i++)
		(*room)[i] = cursor_varint(record);
	return (struct trace_numbers){ .items = *room, .count = count };
}

/* Stops at the record's end, unless a field whose bit is in `needed` is yet to come. */
static void get_fields(struct decoder *decoder, const struct trace_schema *schema, uint32_t needed,
		       uint64_t *previous, struct record_cursor *source, void *out)
{
	struct record_cursor record = *source; /* a copy can stay in registers */
	const struct trace_field *fields = schema->fields;

	for (size_t i = 0, count = schema->field_count;
	     i < count && (cursor_left(&record) || needed >> i); i++) {
		const struct trace_field *field = &fields[i];
		uint64_t value = record_get_field(field, &previous[i], &record);
		void *place = (char *)out + field->offset;

		if (field->type == TRACE_FIELD_ID)
			value = resolve(decoder, field->target, value);
		else if (field->type == TRACE_FIELD_TEXT)
			value = (uintptr_t)catalog_get(decoder->catalog, TRACE_DEF_TEXT,
						       resolve(decoder, TRACE_DEF_TEXT, value));

		if (field->size == sizeof(uint32_t))
			*(uint32_t *)place = value;
		else if (field->size == sizeof(uint64_t))
			memcpy(place, &value, sizeof(value));
		else
			*(struct trace_numbers *)place =
				get_list(&decoder->numbers[i], value, &record);
	}
	*source = record;
}

/* A stack that inlined frames make too deep loses its callers. */
static uint32_t push_frame(struct catalog *catalog, uint32_t parent, uint32_t frame)
{
	union definition node;

	memset(&node, 0, sizeof(node));
	if (((const struct trace_stack *)catalog_get(catalog, TRACE_DEF_STACK, parent))->depth ==
	    TRACE_MAX_DEPTH) {
		node.stack.partial = TRACE_PARTIAL_TOO_DEEP;
		parent = catalog_add(catalog, TRACE_DEF_STACK, &node);
	}
	node.stack = (struct trace_stack){ .parent = parent, .frame = frame };
	return catalog_add(catalog, TRACE_DEF_STACK, &node);
}

/* Puts the frames of the late name, if there is one, in the place of a frame that has a ticket. */
static uint32_t add_stack(struct decoder *decoder, struct trace_stack stack)
{
	struct catalog *catalog = decoder->catalog;
	uint32_t frames[LATE_NAME_MAX_FRAMES] = { stack.frame }, answer;
	size_t count = 0;
	union definition own;

	memcpy(&own, catalog_get(catalog, TRACE_DEF_FRAME, stack.frame), sizeof(own.frame));
	answer = late_names_find(decoder->late_names, TRACE_LATE_FRAME, own.frame.ticket);
	for (const struct trace_stack *late = catalog_get(catalog, TRACE_DEF_STACK, answer);
	     late->depth && count < LATE_NAME_MAX_FRAMES;
	     late = catalog_get(catalog, TRACE_DEF_STACK, late->parent))
		frames[count++] = late->frame;
	if (!count && own.frame.ticket) {
		own.frame.ticket = 0;
		frames[0] = catalog_add(catalog, TRACE_DEF_FRAME, &own);
	}
	for (count = count ?: 1; count--;)
		stack.parent = push_frame(catalog, stack.parent, frames[count]);
	return stack.parent;
}

static uint32_t add_definition(struct decoder *decoder, enum trace_definition kind,
			       union definition *definition)
{
	if (kind == TRACE_DEF_STACK && decoder->has_late_frames && definition->stack.frame)
		return add_stack(decoder, definition->stack);
	if (kind == TRACE_DEF_PROCESS && decoder->host && !*definition->process.host) {
		definition->process.host = decoder->host;
		definition->process.labels = decoder->labels;
	}
	if (kind == TRACE_DEF_FRAME)
		decoder->has_late_frames |= definition->frame.ticket != 0;
	if (kind == TRACE_DEF_FUNCTION) {
		uint32_t answer = late_names_find(decoder->late_names, TRACE_LATE_FUNCTION,
						  definition->function.ticket);

		if (answer)
			return answer;
		definition->function.ticket = 0;
	}
	return catalog_add(decoder->catalog, kind, definition);
}

static void hold_text(struct decoder *decoder, struct record_cursor text)
{
	size_t start = decoder->held_texts.count, length = MIN(cursor_left(&text), TRACE_MAX_TEXT);

	vec_push(&decoder->held_text_starts, start);
	vec_extend(&decoder->held_texts, start + length + 1);
	memcpy(decoder->held_texts.items + start, text.at, length);
}

static bool get_definition(struct decoder *decoder, enum trace_definition kind,
			   struct record_cursor record)
{
	uint64_t id = record_get_id(&decoder->deltas, kind, &record);
	union definition definition;
	uint32_t known;

	if (record.malformed || id > UINT32_MAX)
		return false;
	if (kind == TRACE_DEF_TEXT && decoder->skipped_kinds &&
	    id == decoder->held_text_starts.count + 1) {
		hold_text(decoder, record);
		return true;
	}
	if (kind == TRACE_DEF_TEXT) {
		known = catalog_add_text(decoder->catalog, (const char *)record.at,
					 cursor_left(&record));
	} else {
		memset(&definition, 0, sizeof(definition));
		get_fields(decoder, trace_definition_schema(kind), UINT32_MAX,
			   decoder->deltas.fields[kind], &record, &definition);
		known = record.malformed ? 0 : add_definition(decoder, kind, &definition);
	}
	if (known)
		remember_id(decoder, kind, id, known);
	return known;
}

static bool is_over_limit(const struct decoder *decoder)
{
	size_t memory = catalog_memory(decoder->catalog) + late_names_memory(decoder->late_names) +
			decoder->sparse_ids.capacity * sizeof(struct idmap_entry) +
			decoder->held_texts.capacity +
			decoder->held_text_starts.capacity * sizeof(size_t);

	for (int kind = 0; kind < TRACE_DEF_COUNT; kind++)
		memory += decoder->dense_ids[kind].capacity * sizeof(uint32_t);
	return memory > TRACE_READER_MEMORY_MAX;
}

static int get_definitions(struct decoder *decoder, struct record_cursor body)
{
	for (size_t count = 0; cursor_left(&body);) {
		uint64_t kind = cursor_varint(&body);
		struct record_cursor record = cursor_bytes(&body);
		bool wanted = kind < TRACE_DEF_COUNT && !(decoder->skipped_kinds & 1u << kind);

		if (wanted && count++ % 256 == 0 && is_over_limit(decoder))
			return -E2BIG;
		if (body.malformed || (wanted && !get_definition(decoder, kind, record))) {
			scanner_reject(&decoder->scanner);
			break;
		}
	}
	return 0;
}

static int open_records(struct decoder *decoder, struct record_cursor body)
{
	const struct chunk_head *head = &decoder->scanner.head;

	if (head->generation != decoder->generation)
		forget_ids(decoder);
	decoder->generation = head->generation;
	memset(&decoder->deltas, 0, sizeof(decoder->deltas));
	if (head->kind == CHUNK_DEFINITIONS)
		return get_definitions(decoder, body);
	decoder->events = body;
	return 0;
}

static int open_chunk(struct decoder *decoder)
{
	struct scanner *scanner = &decoder->scanner;
	uint8_t kind = scanner->head.kind;
	struct record_cursor body;

	if (scanner->head.lane != decoder->lane || kind > CHUNK_END ||
	    !scanner_body(scanner, &body))
		return 0;
	if (kind == CHUNK_DEFINITIONS || kind == CHUNK_EVENTS)
		return open_records(decoder, body);
	if (kind != CHUNK_TOTALS && kind != CHUNK_END)
		return 0;
	if (totals_decode(body, &decoder->totals)) {
		decoder->ended = kind == CHUNK_END;
		decoder->end_ns = scanner->head.time_ns;
	} else {
		scanner_reject(scanner);
	}
	return 0;
}

/* False for a record that is skipped. */
static bool get_event(struct decoder *decoder, struct trace_event *event)
{
	uint64_t kind = cursor_varint(&decoder->events);
	struct record_cursor record = cursor_bytes(&decoder->events);
	const struct trace_schema *schema =
		kind < TRACE_KIND_COUNT ? decoder->plans[kind].schema : NULL;
	uint64_t time_ns = record_get_time(&decoder->deltas, &record);

	if (schema) {
		*event = decoder->blanks[kind];
		event->time_ns = time_ns;
		event->thread = resolve(decoder, TRACE_DEF_THREAD, cursor_varint(&record));
		get_fields(decoder, schema, decoder->plans[kind].deltas,
			   decoder->deltas.fields[kind], &record, event);
	}
	if (record.malformed || decoder->events.malformed) {
		scanner_reject(&decoder->scanner);
		decoder->events.at = decoder->events.end;
		return false;
	}
	return schema && (kind != TRACE_LOST || event->lost.mode < MODE_COUNT);
}

int decoder_next(struct decoder *decoder, struct trace_event *event)
{
	for (;;) {
		int r;

		while (decoder->events.at != decoder->events.end)
			if (get_event(decoder, event))
				return 1;
		if (!scanner_next(&decoder->scanner))
			return 0;
		r = open_chunk(decoder);
		if (r < 0)
			return r;
	}
}
