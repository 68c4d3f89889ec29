#include "export/values_json.h"

#include "base/text.h"

#include <math.h>

static struct json_object *child_object(struct json_object *parent, const char *key)
{
	return json_object_object_get(parent, key) ?: json_add_object(parent, key);
}

void value_json_add(struct json_object *parent, const char *key, const struct trace_value *value,
		    struct json_object *holder)
{
	AUTO_FREE char *name = text_make_valid(key);
	AUTO_FREE char *text = trace_value_text(value);

	if (value->kind == TRACE_VALUE_SIGNED)
		json_add_signed(parent, name, value->number);
	else if (value->kind == TRACE_VALUE_UNSIGNED || value->kind == TRACE_VALUE_POINTER)
		json_add_number(parent, name, value->number);
	else if (value->kind == TRACE_VALUE_BOOL)
		json_add_bool(parent, name, value->number);
	else if (value->kind == TRACE_VALUE_REAL && isfinite(trace_value_real(value)))
		json_add(parent, name, json_object_new_double(trace_value_real(value)));
	else if (value->kind == TRACE_VALUE_REAL)
		json_add_text(parent, name, text);
	else
		json_add_text(parent, name, value->kind >= TRACE_VALUE_SYMBOL ? value->text : NULL);
	if (trace_value_mark(value))
		json_add_text(child_object(holder, "marks"), name, trace_value_mark(value));
}

void values_json_add(struct json_object *json, struct trace_numbers values)
{
	for (struct trace_value value; trace_values_take(&values, &value);)
		value_json_add(child_object(json, "values"), value.name, &value, json);
}
