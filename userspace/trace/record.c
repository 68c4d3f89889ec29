#include "trace/record.h"

/* The kind, the length, and the time and thread or the id. */
#define RECORD_OVERHEAD (4 * VARINT_MAX)

static size_t list_length(const struct trace_numbers *list)
{
	return MIN(list->count, TRACE_MAX_NUMBERS);
}

void event_plans_fill(struct event_plan plans[TRACE_KIND_COUNT])
{
	for (int kind = 0; kind < TRACE_KIND_COUNT; kind++) {
		struct event_plan plan = { .schema = trace_event_schema(kind) };

		for (size_t i = 0; plan.schema && i < plan.schema->field_count; i++) {
			const struct trace_field *field = &plan.schema->fields[i];

			plan.texts |= (field->type == TRACE_FIELD_TEXT) << i;
			plan.lists |= (field->type == TRACE_FIELD_NUMBERS) << i;
			plan.deltas |= field->delta << i;
			plan.stacks |= (field->target == TRACE_DEF_STACK) << i;
		}
		plans[kind] = plan;
	}
}

size_t record_bound(const struct event_plan *plan, const struct trace_event *event)
{
	size_t numbers = plan->schema->field_count;

	for (uint32_t lists = plan->lists; lists;)
		numbers += list_length(
			trace_field_numbers(&plan->schema->fields[take_field(&lists)], event));
	return RECORD_OVERHEAD + numbers * VARINT_MAX;
}

/* Returns where the fields go, leaving one byte for the length: that is nearly always enough. */
static inline uint8_t *begin_record(struct record_encoder *encoder, uint8_t kind, size_t bound)
{
	vec_reserve(&encoder->bytes, encoder->bytes.count + bound);
	encoder->bytes.items[encoder->bytes.count] = kind;
	return encoder->bytes.items + encoder->bytes.count + 2;
}

static inline void end_record(struct record_encoder *encoder, uint8_t *start, const uint8_t *end)
{
	size_t length = end - start, extra = 0;

	for (size_t rest = length >> 7; rest; rest >>= 7)
		extra++;
	if (extra)
		memmove(start + extra, start, length);
	encoder->bytes.count = varint_put(start - 1, length) + length - encoder->bytes.items;
}

static uint8_t *put_list(uint8_t *out, const struct trace_numbers *list)
{
	size_t length = list_length(list);

	out = varint_put(out, length);
	for (size_t i = 0; i < length; i++)
		out = varint_put(out, list->items[i]);
	return out;
}

static inline uint64_t code_of(const struct trace_field *field, uint64_t value, uint64_t *previous)
{
	uint64_t change = value - *previous;

	if (!field->delta)
		return field->type == TRACE_FIELD_SIGNED ? zigzag(value) : value;
	*previous = value;
	return zigzag(change);
}

/* A record ends with its last field that is not zero. */
void record_put_event(struct record_encoder *encoder, const struct trace_schema *schema,
		      const struct trace_event *event, const uint32_t *text_ids, size_t bound)
{
	const struct trace_field *field = schema->fields, *last = field + schema->field_count;
	uint64_t *previous = encoder->deltas.fields[event->kind];
	uint8_t *start = begin_record(encoder, event->kind, bound), *out, *end;

	out = varint_put(start, zigzag(event->time_ns - encoder->deltas.time_ns));
	end = out = varint_put(out, event->thread);
	encoder->deltas.time_ns = event->time_ns;
	for (; field < last; field++, previous++, text_ids++) {
		uint64_t code;

		if (field->type == TRACE_FIELD_NUMBERS) {
			code = trace_field_numbers(field, event)->count;
			out = put_list(out, trace_field_numbers(field, event));
		} else {
			code = field->type == TRACE_FIELD_TEXT ? *text_ids
							       : trace_field_number(field, event);
			code = code_of(field, code, previous);
			out = varint_put(out, code);
		}
		end = code ? out : end;
	}
	end_record(encoder, start, end);
}

static uint8_t *put_id(struct record_encoder *encoder, uint8_t *out, enum trace_definition kind,
		       uint32_t id)
{
	out = varint_put(out, id - encoder->deltas.ids[kind] - 1);
	encoder->deltas.ids[kind] = id;
	return out;
}

void record_put_definition(struct record_encoder *encoder, enum trace_definition kind, uint32_t id,
			   const uint64_t *values)
{
	const struct trace_schema *schema = trace_definition_schema(kind);
	uint8_t *start =
		begin_record(encoder, kind, RECORD_OVERHEAD + schema->field_count * VARINT_MAX);
	uint8_t *out = put_id(encoder, start, kind, id), *end = out;

	for (size_t i = 0; i < schema->field_count; i++) {
		uint64_t code =
			code_of(&schema->fields[i], values[i], &encoder->deltas.fields[kind][i]);

		out = varint_put(out, code);
		end = code ? out : end;
	}
	end_record(encoder, start, end);
}

void record_put_text(struct record_encoder *encoder, uint32_t id, const char *text, size_t length)
{
	uint8_t *start = begin_record(encoder, TRACE_DEF_TEXT, RECORD_OVERHEAD + length);
	uint8_t *out = put_id(encoder, start, TRACE_DEF_TEXT, id);

	end_record(encoder, start, mempcpy(out, text, length));
}

void record_encoder_reset(struct record_encoder *encoder)
{
	encoder->bytes.count = 0;
	memset(&encoder->deltas, 0, sizeof(encoder->deltas));
}
