/*
 * The named values that an event carries, such as a call's SQL text. They are stored as one list of
 * numbers, and not among the definitions, since each event may have new ones. A value is its kind,
 * the length and the bytes of its name, and the length and the items of its content: one number, or
 * the bytes of a text.
 */
#pragma once

#include "base/vec.h"
#include "trace/model.h"

#define TRACE_VALUE_MAX_NAME 40
#define TRACE_VALUE_MAX_TEXT 1024

/* Stored in files: append only. */
enum trace_value_kind {
	TRACE_VALUE_UNREADABLE, /* also what a kind of a later version reads as */
	TRACE_VALUE_OTHER,	/* in a count of short calls: any of the values that are unlisted */
	TRACE_VALUE_SIGNED,
	TRACE_VALUE_UNSIGNED,
	TRACE_VALUE_POINTER,
	TRACE_VALUE_BOOL,
	TRACE_VALUE_REAL, /* the bits of a double */
	/* The rest have a text. */
	TRACE_VALUE_SYMBOL, /* the name of an error or an enumerator */
	TRACE_VALUE_TEXT,
	TRACE_VALUE_CUT_TEXT,
	TRACE_VALUE_KIND_COUNT,
};

/* Added to a kind: the short calls that have this value are counted under TRACE_VALUE_OTHER. */
#define TRACE_VALUE_UNLISTED 64

typedef VEC(uint64_t) value_buffer;

static inline struct trace_numbers value_buffer_view(const value_buffer *buffer)
{
	return (struct trace_numbers){ buffer->items, buffer->count };
}

void trace_values_add_number(value_buffer *values, unsigned int kind, const char *name,
			     uint64_t number);
void trace_values_add_text(value_buffer *values, unsigned int kind, const char *name,
			   const char *text, size_t length);

/* Adds those of `more` whose names are new. */
void trace_values_merge(value_buffer *values, struct trace_numbers more);

struct trace_value {
	enum trace_value_kind kind;
	bool is_unlisted;
	uint64_t number;
	char name[TRACE_VALUE_MAX_NAME + 1];
	/* Untrusted. A NUL has become \x00, and a backslash that would read as such an escape \x5c.
	 */
	char text[4 * TRACE_VALUE_MAX_TEXT + 1];
};

/* Takes the first value off an untrusted list. False at its end, or where it is malformed. */
bool trace_values_take(struct trace_numbers *values, struct trace_value *out);

bool trace_values_find(struct trace_numbers values, const char *name, struct trace_value *out);

/* "42", "0x7f3a10", a text without quotes, or "[unreadable]". The caller frees it. */
char *trace_value_text(const struct trace_value *value);

/* "unreadable", "cut" or "other" if its content is not the whole truth; otherwise NULL. */
const char *trace_value_mark(const struct trace_value *value);

static inline double trace_value_real(const struct trace_value *value)
{
	double real;

	memcpy(&real, &value->number, sizeof(real));
	return real;
}
