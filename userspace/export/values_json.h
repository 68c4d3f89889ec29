/* An event's named values in JSON. */
#pragma once

#include "base/json.h"
#include "trace/values.h"

/* Adds it to `parent` under `key`. If it has a mark, that goes into the "marks" of `holder`. */
void value_json_add(struct json_object *parent, const char *key, const struct trace_value *value,
		    struct json_object *holder);

/* Adds "values" and "marks", unless they would be empty. */
void values_json_add(struct json_object *json, struct trace_numbers values);
