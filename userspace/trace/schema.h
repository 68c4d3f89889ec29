/*
 * The layout of every record, as tables that drive the writer, the reader and the generic export.
 *
 * To add a field, append a row to its kind. To add a kind, append it to enum trace_kind and to the
 * union of struct trace_event, and give it a row in its mode's schema_*.c. Rows are never removed
 * or reordered, and their type and coding never change. Fields that are often zero are cheapest
 * last. Only an event's own time is moved to a common clock when files are merged, so store other
 * times as distances from it.
 */
#pragma once

#include "base/macros.h"
#include "trace/model.h"

#include <string.h>

#define TRACE_MAX_FIELDS 24

/* Stored in files: append only. */
enum trace_definition {
	TRACE_DEF_TEXT, /* 0, and so the `target` of every text field */
	TRACE_DEF_OBJECT,
	TRACE_DEF_FUNCTION,
	TRACE_DEF_FRAME,
	TRACE_DEF_STACK,
	TRACE_DEF_PROCESS,
	TRACE_DEF_THREAD,
	TRACE_DEF_COUNT,
};

enum trace_field_type {
	TRACE_FIELD_NUMBER,  /* uint32_t or uint64_t */
	TRACE_FIELD_SIGNED,  /* int32_t or int64_t */
	TRACE_FIELD_ID,	     /* uint32_t: a definition of the kind `target` */
	TRACE_FIELD_TEXT,    /* const char *; stored once per generation, so repeats are cheap */
	TRACE_FIELD_NUMBERS, /* struct trace_numbers */
};

struct trace_field {
	const char *name;
	uint16_t offset; /* in struct trace_event, or in the definition's struct */
	uint8_t size;
	uint8_t type;
	uint8_t target;
	bool delta;		  /* stored as the change since the last record of the kind */
	bool flags;		  /* `names` are those of its bits, from the lowest */
	bool named_values;	  /* the numbers are those of values.h */
	const char *const *names; /* optional: of a number's values from 0, ending with NULL */
};

/* The same calls twice: as they came, and in a file's sums, which are never overwritten. */
struct trace_untimed {
	uint64_t in_parts, in_sums;
};

struct trace_schema {
	const char *name;
	const struct trace_field *fields;
	size_t field_count;
	int mode;	  /* of an event; -1 if all modes share it */
	bool counted;	  /* an event of struct trace_counts, not bookkeeping */
	bool adds_detail; /* to counted events, whose stacks it repeats */
	bool whole_file;  /* it tells of the file and not of a moment, so no time filter drops it */
	const struct trace_field *duration; /* if it lasts: the field that says how long */
	void (*add_untimed)(const struct trace_event *event, struct trace_untimed *untimed);
};

/* NULL for a kind that this version does not know. */
const struct trace_schema *trace_event_schema(uint64_t kind);

/* A text has no fields. */
const struct trace_schema *trace_definition_schema(enum trace_definition kind);

/* The name of a field's value, or of the bit of that number; NULL if it has none. */
const char *trace_field_value_name(const struct trace_field *field, uint64_t value);

/* -1 for a kind that all modes share. */
int trace_kind_mode(enum trace_kind kind);

const char *trace_partial_name(enum trace_partial partial);
const char *trace_gap_reason_name(uint32_t reason);
const char *trace_wait_cause_name(uint32_t cause);

/* "running", "sleeping", "io-wait" or "runnable"; "blocked" for one that a later version added. */
const char *trace_state_name(uint32_t state);

/* Of a number, an id or, to be cast to int64_t, a signed number. */
static inline uint64_t trace_field_number(const struct trace_field *field, const void *record)
{
	const void *place = (const char *)record + field->offset;

	if (field->size == sizeof(uint64_t))
		return *(const uint64_t *)place;
	if (field->type == TRACE_FIELD_SIGNED)
		return (int64_t) * (const int32_t *)place;
	return *(const uint32_t *)place;
}

static inline const char *trace_field_text(const struct trace_field *field, const void *record)
{
	return *(const char *const *)((const char *)record + field->offset);
}

static inline const struct trace_numbers *trace_field_numbers(const struct trace_field *field,
							      const void *record)
{
	return (const void *)((const char *)record + field->offset);
}

/* For the tables. What follows the type is more of struct trace_field, such as `.delta = true`. */
#define TRACE_FIELD(record, path, label, field_type, ...)                                          \
	{                                                                                          \
		.name = (label), .offset = offsetof(record, path),                                 \
		.size = sizeof(((record *)0)->path), .type = TRACE_FIELD_##field_type, __VA_ARGS__ \
	}

/* NOLINTNEXTLINE(bugprone-macro-parentheses): a member's path takes none */
#define EVENT_FIELD(kind, member, ...) \
	TRACE_FIELD(struct trace_event, kind.member, #member, __VA_ARGS__)

#define TRACE_SCHEMA(label, rows, ...)                                                          \
	{                                                                                       \
		.name = (label), .fields = (rows), .field_count = ARRAY_SIZE(rows), __VA_ARGS__ \
	}

/* Each mode's kinds, indexed by enum trace_kind. */
extern const struct trace_schema trace_schemas_calls[TRACE_KIND_COUNT];
extern const struct trace_schema trace_schemas_coverage[TRACE_KIND_COUNT];
extern const struct trace_schema trace_schemas_gpu[TRACE_KIND_COUNT];
extern const struct trace_schema trace_schemas_memory[TRACE_KIND_COUNT];

/* 0 if it has none. */
uint32_t trace_event_stack(const struct trace_event *event);
