#include "trace/values.h"

#include "base/alloc.h"
#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>

struct stored_value {
	uint64_t kind;
	struct trace_numbers name, content;
};

static void add_bytes(value_buffer *values, const char *bytes, size_t length)
{
	vec_reserve(values, values->count + 1 + length);
	values->items[values->count++] = length;
	for (size_t i = 0; i < length; i++)
		values->items[values->count++] = (uint8_t)bytes[i];
}

static void begin_value(value_buffer *values, unsigned int kind, const char *name)
{
	vec_push(values, kind);
	add_bytes(values, name, strnlen(name, TRACE_VALUE_MAX_NAME));
}

void trace_values_add_number(value_buffer *values, unsigned int kind, const char *name,
			     uint64_t number)
{
	begin_value(values, kind, name);
	vec_push(values, 1);
	vec_push(values, number);
}

void trace_values_add_text(value_buffer *values, unsigned int kind, const char *name,
			   const char *text, size_t length)
{
	begin_value(values, kind, name);
	add_bytes(values, text, MIN(length, TRACE_VALUE_MAX_TEXT));
}

static bool take_run(struct trace_numbers *list, size_t most, struct trace_numbers *run)
{
	if (!list->count || list->items[0] > MIN(most, list->count - 1))
		return false;
	*run = (struct trace_numbers){ list->items + 1, list->items[0] };
	list->items += 1 + run->count;
	list->count -= 1 + run->count;
	return true;
}

static bool take_stored(struct trace_numbers *list, struct stored_value *out)
{
	if (!list->count)
		return false;
	out->kind = *list->items++;
	list->count--;
	return take_run(list, TRACE_VALUE_MAX_NAME, &out->name) &&
	       take_run(list, TRACE_VALUE_MAX_TEXT, &out->content);
}

static bool has_name(struct trace_numbers values, struct trace_numbers name)
{
	for (struct stored_value value; take_stored(&values, &value);)
		if (value.name.count == name.count &&
		    memcmp(value.name.items, name.items, name.count * sizeof(*name.items)) == 0)
			return true;
	return false;
}

void trace_values_merge(value_buffer *values, struct trace_numbers more)
{
	struct stored_value value;

	for (const uint64_t *start = more.items; take_stored(&more, &value); start = more.items) {
		if (values->count + (more.items - start) > TRACE_MAX_NUMBERS ||
		    has_name(value_buffer_view(values), value.name))
			continue;
		while (start < more.items)
			vec_push(values, *start++);
	}
}

static bool looks_like_escape(const uint64_t *bytes, size_t count)
{
	return count >= 4 && bytes[0] == '\\' && bytes[1] == 'x' && isxdigit((uint8_t)bytes[2]) &&
	       isxdigit((uint8_t)bytes[3]);
}

bool trace_values_take(struct trace_numbers *values, struct trace_value *out)
{
	struct stored_value value;
	char *text = out->text;

	if (!take_stored(values, &value))
		return false;
	out->is_unlisted = value.kind & TRACE_VALUE_UNLISTED;
	value.kind &= ~(uint64_t)TRACE_VALUE_UNLISTED;
	out->kind = value.kind < TRACE_VALUE_KIND_COUNT ? value.kind : TRACE_VALUE_UNREADABLE;
	for (size_t i = 0; i < value.name.count; i++)
		out->name[i] = (char)value.name.items[i];
	out->name[value.name.count] = '\0';
	out->number = value.content.count ? value.content.items[0] : 0;
	for (size_t i = 0; out->kind >= TRACE_VALUE_SYMBOL && i < value.content.count; i++) {
		if (!(char)value.content.items[i])
			text = stpcpy(text, "\\x00");
		else if (looks_like_escape(value.content.items + i, value.content.count - i))
			text = stpcpy(text, "\\x5c");
		else
			*text++ = (char)value.content.items[i];
	}
	*text = '\0';
	return true;
}

bool trace_values_find(struct trace_numbers values, const char *name, struct trace_value *out)
{
	while (trace_values_take(&values, out))
		if (streq(out->name, name))
			return true;
	return false;
}

char *trace_value_text(const struct trace_value *value)
{
	switch (value->kind) {
	case TRACE_VALUE_UNREADABLE:
		return xstrdup("[unreadable]");
	case TRACE_VALUE_OTHER:
		return xstrdup("[other values]");
	case TRACE_VALUE_SIGNED:
		return xasprintf("%" PRId64, (int64_t)value->number);
	case TRACE_VALUE_UNSIGNED:
		return xasprintf("%" PRIu64, value->number);
	case TRACE_VALUE_POINTER:
		return xasprintf("0x%" PRIx64, value->number);
	case TRACE_VALUE_BOOL:
		return xstrdup(value->number ? "true" : "false");
	case TRACE_VALUE_REAL:
		return xasprintf("%.15g", trace_value_real(value));
	case TRACE_VALUE_CUT_TEXT:
		return xasprintf("%s[cut]", value->text);
	default:
		return xstrdup(value->text);
	}
}

const char *trace_value_mark(const struct trace_value *value)
{
	if (value->kind == TRACE_VALUE_UNREADABLE)
		return "unreadable";
	if (value->kind == TRACE_VALUE_OTHER)
		return "other";
	return value->kind == TRACE_VALUE_CUT_TEXT ? "cut" : NULL;
}
