/* Finds the command and runs it. */
#include "base/text.h"
#include "ctl/command.h"
#include "ctl/terminal/terminal.h"

#include <fcntl.h>
#include <locale.h>

static void print_overview(FILE *stream)
{
	static const char *const titles[] = {
		[COMMANDS_RECORDING] = "Recording",
		[COMMANDS_READING] = "Reading",
		[COMMANDS_HOST] = "This host",
	};
	const struct command *command = NULL;
	const char *title = NULL;

	fputs("Usage: tracectl COMMAND [OPTIONS]\n\n"
	      "Profiles and traces running, unmodified programs.\n",
	      stream);
	while ((command = command_next(command)) && command->group != COMMANDS_HIDDEN) {
		if (titles[command->group] != title) {
			title = titles[command->group];
			fprintf(stream, "\n%s%s:%s\n", style(stream, STYLE_BOLD), title,
				style(stream, STYLE_PLAIN));
		}
		fprintf(stream, "  %-11s %s\n", command->name, command->summary);
	}
	fprintf(stream,
		"\n%sExamples:%s\n"
		"  tracectl record -- sqlite3 app.db 'select count(*) from t'\n"
		"  tracectl report\n"
		"  tracectl export --format flamegraph -o flame.html\n\n"
		"'tracectl COMMAND --help' describes a command; 'tracectl --version' prints the "
		"version.\n",
		style(stream, STYLE_BOLD), style(stream, STYLE_PLAIN));
}

static int unknown_command(const char *name)
{
	struct suggestion suggestion = { .typed = name };
	const struct command *command = NULL;

	if (name[0] == '-')
		return usage_error(NULL, "a command must come before the option '%s'", name);
	while ((command = command_next(command)) && command->group != COMMANDS_HIDDEN)
		suggestion_consider(&suggestion, command->name);
	if (!suggestion.best)
		return usage_error(NULL, "unknown command '%s'", name);
	print_error("unknown command '%s'; did you mean '%s'?", name, suggestion.best);
	return EXIT_USAGE;
}

static int help(const char *name)
{
	const struct command *command = name ? command_find(name) : NULL;

	if (name && !command)
		return unknown_command(name);
	if (command)
		command_print_help(command);
	else
		print_overview(stdout);
	return EXIT_SUCCESS;
}

static int dispatch(int argc, char **argv)
{
	const struct command *command;

	if (argc < 1) {
		print_overview(stderr);
		return EXIT_USAGE;
	}
	if (streq(argv[0], "help") || streq(argv[0], "--help") || streq(argv[0], "-h"))
		return help(argv[1]);
	if (streq(argv[0], "version") || streq(argv[0], "--version") || streq(argv[0], "-V")) {
		puts("tracectl " TRACECTL_VERSION);
		return EXIT_SUCCESS;
	}
	command = command_find(argv[0]);
	return command ? command_run(command, argc, argv) : unknown_command(argv[0]);
}

/*
 * Otherwise a trace file could be opened as descriptor 2, and receive our messages. The stand-ins
 * refuse writes as closed descriptors would, and a recorded command does not inherit them.
 */
static void reserve_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	closep(&fd);
}

/*
 * SIGPIPE is left as we inherited it, since a recorded command inherits it in turn. It normally
 * ends us quietly when the reader leaves; where it is ignored, EPIPE is just as quiet.
 */
static int finish_output(int status)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	if (errno == EPIPE || status != EXIT_SUCCESS)
		return status;
	return print_error("cannot write to standard output: %m");
}

int main(int argc, char **argv)
{
	reserve_standard_descriptors();
	/* All our text is UTF-8, whatever the user's locale: this is for wcwidth(). */
	setlocale(LC_CTYPE, "C.UTF-8");
	return finish_output(dispatch(argc - 1, argv + 1));
}
