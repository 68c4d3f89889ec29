/*
 * The coding of records: a kind, a length, and the fields that the schema lists. Deltas start anew
 * in each chunk, so a chunk needs no other to be decoded.
 */
#pragma once

#include "base/vec.h"
#include "trace/schema.h"
#include "trace/varint.h"

/* What the coding of each event needs to know of its kind, worked out once. */
struct event_plan {
	const struct trace_schema *schema;     /* NULL for a kind that is not in use */
	uint32_t texts, lists, stacks, deltas; /* bits: the fields of these sorts */
};

void event_plans_fill(struct event_plan plans[TRACE_KIND_COUNT]);

/* The number of the lowest field in `*fields`, which it leaves. */
static inline unsigned int take_field(uint32_t *fields)
{
	unsigned int lowest = __builtin_ctz(*fields);

	*fields &= *fields - 1;
	return lowest;
}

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

/* The event's record is no longer than this. */
size_t record_bound(const struct event_plan *plan, const struct trace_event *event);

/* `text_ids` has an id at the index of each text field. `bound` is that of record_bound(). */
void record_put_event(struct record_encoder *encoder, const struct trace_schema *schema,
		      const struct trace_event *event, const uint32_t *text_ids, size_t bound);

/* `values` has a number or an id for each field. */
void record_put_definition(struct record_encoder *encoder, enum trace_definition kind, uint32_t id,
			   const uint64_t *values);
void record_put_text(struct record_encoder *encoder, uint32_t id, const char *text, size_t length);
void record_encoder_reset(struct record_encoder *encoder);

/* The first field of every event, of a known kind or not. */
static inline uint64_t record_get_time(struct record_deltas *deltas, struct record_cursor *record)
{
	return deltas->time_ns += unzigzag(cursor_varint(record));
}

/* The first field of every definition. */
static inline uint64_t record_get_id(struct record_deltas *deltas, enum trace_definition kind,
				     struct record_cursor *record)
{
	return deltas->ids[kind] += cursor_varint(record) + 1;
}

/* For a list, this is its length, and the items follow. */
static inline uint64_t record_get_field(const struct trace_field *field, uint64_t *previous,
					struct record_cursor *record)
{
	uint64_t code = cursor_varint(record);

	if (field->delta)
		return *previous += unzigzag(code);
	return field->type == TRACE_FIELD_SIGNED ? unzigzag(code) : code;
}
