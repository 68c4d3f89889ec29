#include "ctl/command.h"

#include "base/alloc.h"
#include "base/text.h"
#include "ctl/terminal/terminal.h"

#include <stdarg.h>

#define FLAGS_PARSED (-1) /* in place of an exit status */
#define HELP_MAX_WIDTH 100
#define HELP_COLUMN 30

extern const struct command *const __start_tracectl_commands[] __attribute__((weak));
extern const struct command *const __stop_tracectl_commands[] __attribute__((weak));

static bool comes_before(const struct command *a, const struct command *b)
{
	return a->group != b->group ? a->group < b->group : strcmp(a->name, b->name) < 0;
}

const struct command *command_next(const struct command *command)
{
	const struct command *const *entry, *next = NULL;

	for (entry = __start_tracectl_commands; entry != __stop_tracectl_commands; entry++) {
		if (command && !comes_before(command, *entry))
			continue;
		if (!next || comes_before(*entry, next))
			next = *entry;
	}
	return next;
}

const struct command *command_find(const char *name)
{
	const struct command *command = command_next(NULL);

	while (command && !streq(command->name, name))
		command = command_next(command);
	return command;
}

/* Breaks `text` at spaces. The cursor is at `indent`, where further lines start too. */
static void print_wrapped(const char *text, int indent)
{
	int width = MAX(MIN(terminal_width(stdout), HELP_MAX_WIDTH), HELP_COLUMN * 2);
	int column = indent;

	while (*text) {
		int length = strcspn(text, " \n");

		if (column > indent && column + 1 + length >= width)
			column = printf("\n%*s", indent, "") - 1;
		column += printf("%s%.*s", column > indent ? " " : "", length, text);
		text += length;
		if (*text == '\n')
			column = printf("\n\n%*s", indent, "") - 2;
		text += *text != '\0';
	}
	putchar('\n');
}

static void print_heading(const char *title)
{
	printf("\n%s%s:%s\n", style(stdout, STYLE_BOLD), title, style(stdout, STYLE_PLAIN));
}

static void print_flag(const struct flag *flag)
{
	AUTO_FREE char *help =
		flag->fallback ? xasprintf("%s (default: %s)", flag->help, flag->fallback) : NULL;
	int column = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");

	column += printf("--%s", flag->name);
	if (flag->value)
		column += printf(" %s", flag->value);
	if (column + 2 > HELP_COLUMN) {
		putchar('\n');
		column = 0;
	}
	printf("%*s", HELP_COLUMN - column, "");
	print_wrapped(help ?: flag->help, HELP_COLUMN);
}

void command_print_help(const struct command *command)
{
	const char *heading = "";
	struct flag flag;

	printf("Usage: tracectl %s%s%s\n\n", command->name, command->usage ? " " : "",
	       command->usage ?: "");
	print_wrapped(command->description ?: command->summary, 0);
	for (const struct flag_use *use = command->flags; use && use->table; use++) {
		const char *title = use->table->title ?: "Options";

		if (!streq(title, heading))
			print_heading(title);
		heading = title;
		for (size_t i = 0; flag_table_get(use->table, i, &flag); i++)
			print_flag(&flag);
	}
	if (command->examples)
		print_heading("Examples");
	for (const struct example *example = command->examples; example && example->line; example++)
		printf("  %s# %s%s\n  %s\n", style(stdout, STYLE_DIM), example->purpose,
		       style(stdout, STYLE_PLAIN), example->line);
}

int usage_error(const char *command, const char *format, ...)
{
	struct error message;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message.text, sizeof(message.text), format, arguments);
	va_end(arguments);
	print_error("%s; see 'tracectl %s%s--help'", message.text, command ?: "",
		    command ? " " : "");
	return EXIT_USAGE;
}

struct parser {
	const struct command *command;
	char **next; /* in argv */
};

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
	if (flag_store(use->table, (char *)parser->command->settings + use->offset, flag, value,
		       &error) < 0) {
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

static int parse_flags(const struct command *command, int argc, char **argv,
		       struct operands *operands)
{
	struct parser parser = { command, argv + 1 };

	*operands = (struct operands){ .command = command->name, .words = argv + 1 };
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
			command_print_help(command);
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

int command_run(const struct command *command, int argc, char **argv)
{
	struct operands operands;
	int status = parse_flags(command, argc, argv, &operands);

	if (status == FLAGS_PARSED)
		status = command->run(command->settings, &operands);
	for (const struct flag_use *use = command->flags; use && use->table; use++)
		flag_table_clear(use->table, (char *)command->settings + use->offset);
	return status;
}
