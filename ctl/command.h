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

/* All but `run` is for --help, the manual and the shell completions. */
struct command {
	const char *name;
	enum command_group group;
	const char *summary;
	const char *usage;		/* what follows the name: "[OPTIONS] FILE..." */
	const char *description;	/* may be NULL; a newline starts a paragraph */
	const struct flag_use *flags;	/* FLAGS(...), or NULL */
	const struct example *examples; /* EXAMPLES(...), or NULL */
	/* argv[0] is the command's name. Returns the exit status. */
	int (*run)(int argc, char **argv);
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

#define FLAGS_PARSED (-1)

/*
 * Fills in `settings` by the tables of the command argv[0], and reorders argv. Returns
 * FLAGS_PARSED, or the status to exit with, having printed the help or a usage error.
 */
int flags_parse(int argc, char **argv, void *settings, struct operands *operands);

/* Parses, calls `work` if that went well, and frees what the flags stored. Returns the status. */
int flags_run(int argc, char **argv, void *settings,
	      int (*work)(void *settings, const struct operands *operands));
