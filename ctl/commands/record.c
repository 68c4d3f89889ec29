#include "ctl/capture_flags.h"
#include "ctl/command.h"
#include "ctl/exporting.h"
#include "ctl/foreground.h"
#include "ctl/terminal/terminal.h"
#include "ctl/views/stack_advice.h"
#include "ctl/views/summary.h"

#define STATUS_INTERVAL_MS 250

struct record_settings {
	setting_list capture;
	const char *format;
};

static const struct flag flags[] = {
	{ "format", 0, FLAG_TEXT, offsetof(struct record_settings, format), "FORMAT",
	  .help = "Export to --output, or to standard output, and keep no trace",
	  .choices = EXPORT_FORMATS },
	{ 0 },
};

static const struct flag_table record_flags = { .flags = flags };

static void show_progress(struct foreground *foreground)
{
	struct capture_status status;

	foreground_get_status(foreground, &status);
	if (status.state == CAPTURE_ACTIVE)
		status_line_show("Recording: %s (Ctrl-C ends it)", summary_line(&status).text);
	else if (status.state == CAPTURE_FINALIZING)
		status_line_show("finalizing (names from large debug files can take seconds)...");
	else
		status_line_show("%s...", capture_state_name(status.state));
}

static void follow(struct foreground *foreground)
{
	/* Redrawing a line would wipe out what a command writes to the same terminal. */
	bool shared =
		foreground_options(foreground)->target == TARGET_COMMAND && isatty(STDOUT_FILENO);
	bool live = terminal_is_smart(stderr) && !shared;

	while (foreground_wait(foreground, -1, live ? STATUS_INTERVAL_MS : -1))
		if (live)
			show_progress(foreground);
	status_line_clear();
}

static int conclude(struct foreground *foreground, const char *format)
{
	const struct capture_options *options = foreground_options(foreground);
	const char *path = foreground_trace_path(foreground);
	struct capture_status status;

	foreground_get_status(foreground, &status);
	if (status.state == CAPTURE_FAILED)
		return EXIT_FAILURE;
	if (status.bytes && status.counts.whole_stacks + status.counts.partial_stacks)
		stack_advice_print_for_file(path);
	if (!format) {
		summary_print(&status, options->modes, options->flush.no_file_flush ? NULL : path);
		return EXIT_SUCCESS;
	}
	summary_print(&status, options->modes, NULL);
	if (export_trace_file(path, format, options->output) == EXIT_SUCCESS)
		return EXIT_SUCCESS;
	foreground_keep_trace(foreground);
	return print_error("the trace is kept as %s", path);
}

static int record(void *given, const struct operands *operands)
{
	const struct record_settings *settings = given;
	struct foreground_plan plan = {
		.name = "record",
		.settings = &settings->capture,
		.operands = operands,
		.temporary = settings->format,
		.format = settings->format,
	};
	struct foreground *foreground;
	int status = foreground_start(&plan, &foreground);

	if (status != EXIT_SUCCESS)
		return status;
	follow(foreground);
	status = conclude(foreground, settings->format);
	return foreground_finish(foreground) ?: status;
}

COMMAND(.name = "record", .group = COMMANDS_RECORDING,
	.summary = "Record a command or a running target, in the foreground",
	.usage = "[OPTIONS] (TARGET | -- COMMAND...)",
	.description =
		"Records until the target ends, --duration is over or Ctrl-C is pressed. "
		"No daemon is needed. SIGUSR2 takes a snapshot, as FILE.1, FILE.2 and so on.\n"
		"A command keeps its standard streams and is never signalled, and its exit "
		"status is passed on.",
	.flags = FLAGS(CAPTURE_FLAGS(offsetof(struct record_settings, capture)),
		       { &record_flags, 0 }),
	.examples =
		EXAMPLES({ "Profile a command", "tracectl record -- xz -k big.tar" },
			 { "Profile a running process for ten seconds",
			   "tracectl record --pid 812 --duration 10s" },
			 { "Time the calls into a library",
			   "tracectl record -f 'libsqlite3:sqlite3_*' -- sqlite3 app.db vacuum" },
			 { "Go straight to a flame graph",
			   "tracectl record --format flamegraph -o flame.html -- make" }),
	.run = record, .settings = &(struct record_settings){ .format = NULL });
