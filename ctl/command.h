/* A command of tracectl. Each is in commands/NAME.c, which ends in a COMMAND(). */
#pragma once

#include "ctl/flags.h"

#define EXIT_USAGE 2

enum command_group {
	COMMANDS_RECORDING,
	COMMANDS_READING,
	COMMANDS_HOST,
	COMMANDS_HIDDEN, /* for the build, not for users */
};

struct example {
	const char *purpose, *line;
};

/* All but `settings` and `run` is for --help, the manual and the shell completions. */
struct command {
	const char *name;
	enum command_group group;
	const char *summary;
	const char *usage;		/* what follows the name: "[OPTIONS] FILE..." */
	const char *description;	/* may be NULL; a newline starts a paragraph */
	const struct flag_use *flags;	/* FLAGS(...), or NULL */
	const struct example *examples; /* EXAMPLES(...), or NULL */
	void *settings;			/* holds the defaults, and the flags fill it in */
	/* Returns the exit status. */
	int (*run)(void *settings, const struct operands *operands);
};

/* Lists that end in a zeroed item. */
#define FLAGS(...) ((const struct flag_use[]){ __VA_ARGS__, { 0 } })
#define EXAMPLES(...) ((const struct example[]){ __VA_ARGS__, { 0 } })

#define COMMAND_ENTRY_(number) command_entry_##number
#define COMMAND_ENTRY(number) COMMAND_ENTRY_(number)

/* The linker gathers these into one array. */
#define COMMAND(...)                                                                          \
	static const struct command *const COMMAND_ENTRY(__COUNTER__)                         \
		__attribute__((used, section("tracectl_commands"))) = &(const struct command) \
	{                                                                                     \
		__VA_ARGS__                                                                   \
	}

/* By group, then by name. The command after NULL is the first, and after the last comes NULL. */
const struct command *command_next(const struct command *command);

/* NULL if there is none of that name. */
const struct command *command_find(const char *name);

void command_print_help(const struct command *command);

/* Prints the message and a pointer to the command's help, and returns EXIT_USAGE. */
PRINTF_LIKE(2, 3) int usage_error(const char *command, const char *format, ...);

/* Parses the flags, reordering argv, and runs the command if they are good. Returns the status. */
int command_run(const struct command *command, int argc, char **argv);
