#pragma once

#include "base/json.h"

/* Adds "command": a list, or null if it is not known. Then "command_cut", if it was. */
void command_json_add(struct json_object *json, const char *command);
