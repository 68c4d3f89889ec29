#include "ctl/flags.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "ctl/command.h"
#include "ctl/terminal/terminal.h"

#include <ctype.h>

struct parser {
	const struct command *command;
	char *settings;
	char **next; /* in argv */
};

const struct flag_table json_flag = {
	.flags = (const struct flag[]){ { .name = "json", .help = "Print the result as JSON" },
					{ 0 } },
};

bool flag_table_get(const struct flag_table *table, size_t index, struct flag *flag)
{
	if (table->get) {
		*flag = (struct flag){ .type = FLAG_CUSTOM };
		return table->get(index, flag);
	}
	*flag = table->flags[index];
	return flag->name;
}

static int number_parse(const char *text, uint64_t *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, 10);
	return !isdigit((unsigned char)*text) || *end || errno ? -EINVAL : 0;
}

static int store(const struct flag_table *table, char *settings, const struct flag *flag,
		 const char *value, struct error *error)
{
	void *field = settings + flag->offset;

	switch (flag->type) {
	case FLAG_SWITCH:
		*(bool *)field = true;
		break;
	case FLAG_TEXT:
		*(const char **)field = value;
		break;
	case FLAG_LIST:
		vec_push((flag_list *)field, value);
		break;
	case FLAG_NUMBER:
		if (!value || number_parse(value, field) < 0)
			return error_set(error, EINVAL, "--%s takes a whole number, not '%s'",
					 flag->name, value ?: "");
		break;
	case FLAG_DURATION:
		if (!value || duration_parse(value, field) < 0)
			return error_set(error, EINVAL,
					 "--%s takes a duration such as 500ms or 2s, not '%s'",
					 flag->name, value ?: "");
		break;
	case FLAG_CUSTOM:
		return table->set(settings, flag, value, error);
	}
	return 0;
}

/* `value` is what was attached to the flag's own word, if anything. */
static int apply(struct parser *parser, const struct flag_use *use, const struct flag *flag,
		 const char *value)
{
	const char *command = parser->command->name;
	struct error error;

	if (!flag->value && value)
		return usage_error(command, "--%s takes no value", flag->name);
	if (flag->value && !value) {
		if (!*parser->next || streq(*parser->next, "--"))
			return usage_error(command, "--%s needs a value: %s", flag->name,
					   flag->value);
		value = *parser->next++;
	}
	if (store(use->table, parser->settings + use->offset, flag, value, &error) < 0) {
		print_error("%s", error.text);
		return EXIT_USAGE;
	}
	return FLAGS_PARSED;
}

static int parse_flag(struct parser *parser, const char *word)
{
	const struct command *command = parser->command;
	bool is_long = word[1] == '-';
	size_t length = strcspn(word, "=");
	AUTO_FREE char *name = xstrndup(word + 1 + is_long, length - 1 - is_long);
	struct suggestion suggestion = { .typed = name };
	struct flag flag;

	for (const struct flag_use *use = command->flags; use && use->table; use++) {
		for (size_t i = 0; flag_table_get(use->table, i, &flag); i++) {
			if (is_long && streq(flag.name, name))
				return apply(parser, use, &flag,
					     word[length] ? word + length + 1 : NULL);
			if (!is_long && flag.letter == word[1])
				return apply(parser, use, &flag, word[2] ? word + 2 : NULL);
			suggestion_consider(&suggestion, flag.name);
		}
	}
	if (suggestion.best) {
		print_error("unknown option '%.*s'; did you mean --%s?", (int)length, word,
			    suggestion.best);
		return EXIT_USAGE;
	}
	return usage_error(command->name, "unknown option '%.*s'", (int)length, word);
}

int flags_parse(int argc, char **argv, void *settings, struct operands *operands)
{
	struct parser parser = { command_find(argv[0]), settings, argv + 1 };

	*operands = (struct operands){ .words = argv + 1 };
	while (*parser.next) {
		char *word = *parser.next++;
		int status;

		if (streq(word, "--")) {
			operands->rest = operands->words + operands->count;
			operands->rest_count = argv + argc - parser.next;
			memmove(operands->rest, parser.next,
				(operands->rest_count + 1) * sizeof(*argv));
			break;
		}
		if (streq(word, "--help") || streq(word, "-h")) {
			command_print_help(parser.command);
			return EXIT_SUCCESS;
		}
		if (word[0] != '-' || !word[1]) {
			operands->words[operands->count++] = word;
			continue;
		}
		status = parse_flag(&parser, word);
		if (status != FLAGS_PARSED)
			return status;
	}
	return FLAGS_PARSED;
}

static void clear_settings(const struct flag_table *table, char *settings)
{
	struct flag flag;

	for (size_t i = 0; flag_table_get(table, i, &flag); i++) {
		if (flag.type == FLAG_LIST)
			vec_free((flag_list *)(settings + flag.offset));
	}
	if (table->clear)
		table->clear(settings);
}

int flags_run(int argc, char **argv, void *settings,
	      int (*work)(void *settings, const struct operands *operands))
{
	const struct command *command = command_find(argv[0]);
	struct operands operands;
	int status = flags_parse(argc, argv, settings, &operands);

	if (status == FLAGS_PARSED)
		status = work(settings, &operands);
	for (const struct flag_use *use = command->flags; use && use->table; use++)
		clear_settings(use->table, (char *)settings + use->offset);
	return status;
}
