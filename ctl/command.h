/* A command of tracectl. Each is one file, cmd_NAME.c, that ends in a COMMAND(). */
#pragma once

#define EXIT_USAGE 2

enum command_group {
	COMMANDS_RECORDING,
	COMMANDS_READING,
	COMMANDS_HOST,
};

struct command {
	const char *name;
	enum command_group group;
	const char *summary;
	/* argv[0] is the command's name. Returns the exit status. */
	int (*run)(int argc, char **argv);
};

/* The linker gathers these into one array. */
#define COMMAND(...)                                                \
	static const struct command this_command = { __VA_ARGS__ }; \
	static const struct command *const this_command_entry       \
		__attribute__((used, section("tracectl_commands"))) = &this_command
