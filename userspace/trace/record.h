/*
 * The coding of records: a kind, a length, and the fields that the schema lists. Deltas start anew
 * in each chunk, so a chunk needs no other to be decoded.
 */
#pragma once

#include "base/vec.h"
#include "trace/schema.h"
#include "trace/varint.h"

/* A field on its way to or from a file. A text is by now the id of its definition. */
union field_value {
	uint64_t number;
	const struct trace_numbers *list;
};

#define RECORD_KINDS MAX((int)TRACE_KIND_COUNT, (int)TRACE_DEF_COUNT)

struct record_deltas {
	uint64_t time_ns;
	uint64_t ids[TRACE_DEF_COUNT];
	uint64_t fields[RECORD_KINDS][TRACE_MAX_FIELDS];
};

/* Fills one chunk, of events or of definitions. A zeroed one is empty. */
struct record_encoder {
	VEC(uint8_t) bytes;
	struct record_deltas deltas;
};

/* No record of these values is longer. */
size_t record_bound(const struct trace_schema *schema, const union field_value *values);

/* `bound` is that of record_bound(). Of `event`, only the kind, time and thread are used. */
void record_put_event(struct record_encoder *encoder, const struct trace_schema *schema,
		      const struct trace_event *event, const union field_value *values,
		      size_t bound);
void record_put_definition(struct record_encoder *encoder, enum trace_definition kind, uint32_t id,
			   const union field_value *values);
void record_put_text(struct record_encoder *encoder, uint32_t id, const char *text, size_t length);
void record_encoder_reset(struct record_encoder *encoder);

/* The first field of every event, of a known kind or not. */
static inline uint64_t record_get_time(struct record_deltas *deltas, struct byte_cursor *record)
{
	return deltas->time_ns += unzigzag(cursor_varint(record));
}

/* The first field of every definition. */
static inline uint64_t record_get_id(struct record_deltas *deltas, enum trace_definition kind,
				     struct byte_cursor *record)
{
	return deltas->ids[kind] += cursor_varint(record) + 1;
}

/* For a list, this is its length, and the items follow. */
static inline uint64_t record_get_field(const struct trace_field *field, uint64_t *previous,
					struct byte_cursor *record)
{
	uint64_t code = cursor_varint(record);

	if (field->delta)
		return *previous += unzigzag(code);
	return field->type == TRACE_FIELD_SIGNED ? unzigzag(code) : code;
}
