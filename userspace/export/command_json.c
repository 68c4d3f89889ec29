#include "export/command_json.h"

#include "trace/command_line.h"

#include <stdlib.h>

void command_json_add(struct json_object *json, const char *command)
{
	struct json_object *list = *command ? json_object_new_array() : NULL;

	json_add(json, "command", list);
	if (command_line_is_cut(command))
		json_add_bool(json, "command_cut", true);
	for (char *argument; (argument = command_line_take(&command)); free(argument))
		json_add_text(list, NULL, argument);
}
