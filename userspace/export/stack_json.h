/* A stack in JSON, as every command shows it. */
#pragma once

#include "analysis/source.h"
#include "base/json.h"

/* Adds the names of the frames that the filter leaves to the array `list`, outermost first. */
void stack_json_add(struct json_object *list, struct source *source, uint32_t stack);
