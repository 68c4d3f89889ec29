#include "trace/record.h"

/* The kind, the length, and the time and thread or the id. */
#define RECORD_OVERHEAD (4 * VARINT_MAX)

static size_t list_length(const struct trace_numbers *list)
{
	return MIN(list->count, TRACE_MAX_NUMBERS);
}

size_t record_bound(const struct trace_schema *schema, const union field_value *values)
{
	size_t numbers = schema->field_count;

	for (size_t i = 0; i < schema->field_count; i++)
		if (schema->fields[i].type == TRACE_FIELD_NUMBERS)
			numbers += list_length(values[i].list);
	return RECORD_OVERHEAD + numbers * VARINT_MAX;
}

/* Returns where the fields go, leaving one byte for the length: that is nearly always enough. */
static uint8_t *begin_record(struct record_encoder *encoder, uint8_t kind, size_t bound)
{
	vec_reserve(&encoder->bytes, encoder->bytes.count + bound);
	encoder->bytes.items[encoder->bytes.count] = kind;
	return encoder->bytes.items + encoder->bytes.count + 2;
}

static void end_record(struct record_encoder *encoder, uint8_t *start, const uint8_t *end)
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

/* Returns the end of the last field that is not zero: the others need not be stored. */
static uint8_t *put_fields(uint8_t *out, const struct trace_schema *schema,
			   const union field_value *values, uint64_t *previous)
{
	const struct trace_field *field = schema->fields, *last = field + schema->field_count;
	uint8_t *end = out;

	for (; field < last; field++, values++, previous++) {
		uint64_t code = values->number;

		if (field->type == TRACE_FIELD_NUMBERS) {
			code = values->list->count;
			out = put_list(out, values->list);
		} else {
			if (field->delta) {
				code = zigzag(code - *previous);
				*previous = values->number;
			} else if (field->type == TRACE_FIELD_SIGNED) {
				code = zigzag(code);
			}
			out = varint_put(out, code);
		}
		if (code)
			end = out;
	}
	return end;
}

void record_put_event(struct record_encoder *encoder, const struct trace_schema *schema,
		      const struct trace_event *event, const union field_value *values,
		      size_t bound)
{
	struct record_deltas *deltas = &encoder->deltas;
	uint8_t *start = begin_record(encoder, event->kind, bound), *out;

	out = varint_put(start, zigzag(event->time_ns - deltas->time_ns));
	out = varint_put(out, event->thread);
	deltas->time_ns = event->time_ns;
	end_record(encoder, start, put_fields(out, schema, values, deltas->fields[event->kind]));
}

static uint8_t *put_id(struct record_encoder *encoder, uint8_t *out, enum trace_definition kind,
		       uint32_t id)
{
	out = varint_put(out, id - encoder->deltas.ids[kind] - 1);
	encoder->deltas.ids[kind] = id;
	return out;
}

void record_put_definition(struct record_encoder *encoder, enum trace_definition kind, uint32_t id,
			   const union field_value *values)
{
	const struct trace_schema *schema = trace_definition_schema(kind);
	uint8_t *start = begin_record(encoder, kind, record_bound(schema, values));
	uint8_t *out = put_id(encoder, start, kind, id);

	end_record(encoder, start, put_fields(out, schema, values, encoder->deltas.fields[kind]));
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
