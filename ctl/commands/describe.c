/* Every command and flag as JSON, from which the build makes the manual and the completions. */
#include "base/json.h"
#include "ctl/capture_flags.h"
#include "ctl/command.h"

static void add_flags(struct json_object *flags, const struct flag_table *table)
{
	bool of_capture = false;
	struct flag flag;

	for (int group = 0; group < OPTIONS_GROUP_COUNT; group++)
		of_capture |= table == &capture_flags[group];
	for (size_t i = 0; flag_table_get(table, i, &flag); i++) {
		struct json_object *item = json_add_object(flags, NULL);

		json_add_text(item, "name", flag.name);
		json_add_text(item, "letter", (char[]){ flag.letter, '\0' });
		json_add_text(item, "value", flag.value ?: "");
		json_add_text(item, "help", flag.help);
		json_add_text(item, "default", flag.fallback ?: "");
		json_add_text(item, "choices", flag.choices ?: "");
		json_add_text(item, "group", table->title ?: "Options");
		json_add_bool(item, "of_capture", of_capture);
		json_add_bool(item, "repeatable",
			      of_capture ? option_find(flag.name)->repeatable
					 : flag.type == FLAG_LIST);
	}
}

static void add_command(struct json_object *item, const struct command *command)
{
	struct json_object *flags = json_add_array(item, "flags");
	struct json_object *examples = json_add_array(item, "examples");

	json_add_text(item, "name", command->name);
	json_add_text(item, "summary", command->summary);
	json_add_text(item, "usage", command->usage ?: "");
	json_add_text(item, "description", command->description ?: command->summary);
	for (const struct flag_use *use = command->flags; use && use->table; use++)
		add_flags(flags, use->table);
	for (const struct example *example = command->examples; example && example->line; example++)
		json_add_text(json_add_object(examples, NULL), example->purpose, example->line);
}

static int run(UNUSED void *settings, UNUSED const struct operands *operands)
{
	AUTO_JSON struct json_object *commands = json_object_new_array();
	const struct command *command = NULL;

	while ((command = command_next(command)) && command->group != COMMANDS_HIDDEN)
		add_command(json_add_object(commands, NULL), command);
	json_print(commands, stdout);
	return EXIT_SUCCESS;
}

COMMAND(.name = "describe-commands", .group = COMMANDS_HIDDEN,
	.summary = "Print every command and flag as JSON", .run = run);
