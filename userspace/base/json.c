#include "base/json.h"

#include "base/alloc.h"
#include "base/text.h"

#include <math.h>

static struct json_object *json_text(const char *text)
{
	AUTO_FREE char *valid = text ? text_make_valid(text) : NULL;

	return valid ? json_object_new_string(valid) : NULL;
}

void json_add(struct json_object *parent, const char *key, struct json_object *value)
{
	AUTO_FREE char *valid = key ? text_make_valid(key) : NULL;

	if (valid)
		json_object_object_add(parent, valid, value);
	else
		json_object_array_add(parent, value);
}

void json_add_text(struct json_object *parent, const char *key, const char *text)
{
	json_add(parent, key, json_text(text));
}

void json_add_number(struct json_object *parent, const char *key, uint64_t number)
{
	json_add(parent, key, json_object_new_uint64(number));
}

void json_add_signed(struct json_object *parent, const char *key, int64_t number)
{
	json_add(parent, key, json_object_new_int64(number));
}

void json_add_bool(struct json_object *parent, const char *key, bool value)
{
	json_add(parent, key, json_object_new_boolean(value));
}

void json_add_real(struct json_object *parent, const char *key, double number)
{
	AUTO_FREE char *text = xasprintf("%.4f", number);

	json_add(parent, key, isfinite(number) ? json_object_new_double_s(number, text) : NULL);
}

struct json_object *json_add_object(struct json_object *parent, const char *key)
{
	struct json_object *child = json_object_new_object();

	json_add(parent, key, child);
	return child;
}

struct json_object *json_add_array(struct json_object *parent, const char *key)
{
	struct json_object *child = json_object_new_array();

	json_add(parent, key, child);
	return child;
}

/* What json-c leaves as it is can only stand inside a string, where an escape means the same. */
static char *serialize(struct json_object *value, int flags)
{
	const char *text =
		json_object_to_json_string_ext(value, flags | JSON_C_TO_STRING_NOSLASHESCAPE);
	size_t size = strlen(text) * strlen("\\uXXXX") + sizeof("\n");
	char *result = xmalloc(size), *out = result;

	while (*text) {
		uint32_t c = (uint8_t)*text;
		size_t length = c < 0x80 ? 1 : utf8_decode(text, &c) ?: 1;

		if (c == '<' || (c >= 0x7f && unicode_is_control(c)))
			out += snprintf(out, result + size - out, "\\u%04x", c);
		else if (length == 1)
			*out++ = *text;
		else
			out = mempcpy(out, text, length);
		text += length;
	}
	out = stpcpy(out, "\n");
	return xreallocarray(result, out + 1 - result, 1);
}

void json_print(struct json_object *value, FILE *stream)
{
	AUTO_FREE char *text = serialize(value, JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED);

	fputs(text, stream);
}

char *json_line(struct json_object *value)
{
	return serialize(value, JSON_C_TO_STRING_PLAIN);
}

void json_print_line(struct json_object *value, FILE *stream)
{
	AUTO_FREE char *text = json_line(value);

	fputs(text, stream);
}
