/*
 * tracectl top: a live view. Its capture rotates into a private folder at every interval, and the
 * view is made of the newest files, by the same code as a report.
 */
#include "base/alloc.h"
#include "base/clock.h"
#include "ctl/capture_flags.h"
#include "ctl/command.h"
#include "ctl/foreground.h"
#include "ctl/input.h"
#include "ctl/terminal/screen.h"
#include "ctl/views/report.h"
#include "ctl/views/top_view.h"

#include <signal.h>

#define MIN_INTERVAL_NS (100 * NS_PER_MS)
#define DEFAULT_WINDOW_NS (3 * NS_PER_SEC)
#define MAX_WINDOW_FILES 600
#define DEFAULT_ROWS 20
#define POLL_MS 250 /* bounds the wait for a resize that came just before the poll */
#define MAX_HELD_WARNINGS 20

struct settings {
	setting_list capture;
	struct input input;
	uint64_t interval_ns, window_ns, rows;
	bool json;
};

struct top {
	const struct settings *settings;
	struct foreground *foreground;
	struct notifier notifier;
	bool on_screen;
	VEC(char *) files; /* the oldest first */
	size_t window_files;
	struct top_window *window;
	bool new_file, must_draw;
	struct top_view view;
	VEC(char *) warnings; /* held until the screen is given back */
	struct error failure; /* empty if there is none */
};

static void on_warning(void *context, const char *text)
{
	struct top *top = context;

	if (!top->on_screen)
		print_warning("%s", text);
	else if (top->warnings.count < MAX_HELD_WARNINGS)
		vec_push(&top->warnings, xstrdup(text));
	top->must_draw = true;
}

static void drop_old_files(struct top *top)
{
	while (top->files.count > top->window_files) {
		unlink(top->files.items[0]);
		free(top->files.items[0]);
		vec_drop_first(&top->files, 1);
	}
}

static void load_window(struct top *top)
{
	struct top_window *window;

	top->new_file = false;
	if (top_window_load((const char *const *)top->files.items, top->files.count,
			    &top->settings->input.selection, !top->settings->json, &window,
			    &top->failure) < 0)
		return;
	top_window_free(top->window);
	top->window = window;
	top->must_draw = true;
}

static void print_json(struct top *top)
{
	const struct report_options options = { .top = top->settings->rows };
	struct source *source = top->window->source;
	AUTO_JSON struct json_object *json = json_object_new_object();

	json_add_number(json, "wall_ns", source_wall_time(source, source_span(source).end_ns));
	json_add_number(json, "duration_ns", source_span(source).duration_ns);
	json_add_number(json, "lost", trace_reader_summary(source->reader)->counts.lost);
	json_add_bool(json, "names_pending", !trace_reader_summary(source->reader)->complete);
	if (report_all(source, &options, json, &top->failure) == 0)
		json_print_line(json, stdout);
}

static void print_mode(struct top *top, enum mode mode)
{
	struct source *source = top->window->source;
	time_t seconds = source_wall_time(source, source_span(source).end_ns) / NS_PER_SEC;
	AUTO_FREE char *summary = top_window_summary(top->window, mode);
	AUTO_TABLE struct table table = { 0 };
	AUTO_VEC name_list names = { 0 };
	char clock[16];

	strftime(clock, sizeof(clock), "%T", localtime(&seconds));
	printf("%s %s: %s\n", clock, mode_name(mode), summary);
	top_window_functions(top->window, mode, 0, top->settings->rows, &table, &names);
	if (names.count)
		table_print(&table, stdout);
	putchar('\n');
}

static void print_window(struct top *top)
{
	if (top->settings->json)
		print_json(top);
	for (int mode = 0; !top->settings->json && mode < MODE_COUNT; mode++) {
		if (top->window->profiles[mode])
			print_mode(top, mode);
	}
}

static void on_file(void *context, const char *path)
{
	struct top *top = context;

	vec_push(&top->files, xstrdup(path));
	drop_old_files(top);
	top->new_file = true;
}

/* False once the reader has gone, which is no failure. */
static bool flush_output(struct top *top)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return true;
	if (errno != EPIPE)
		error_format(&top->failure, "cannot write to standard output: %m");
	clearerr(stdout);
	return false;
}

/* These two return false if we are leaving before the capture has ended. */
static bool run_in_pipe(struct top *top)
{
	bool running;

	do {
		running = foreground_wait(top->foreground, -1, -1);
		if (top->new_file) {
			load_window(top);
			if (!*top->failure.text)
				print_window(top);
		}
		if (!flush_output(top) || *top->failure.text)
			return false;
	} while (running);
	return true;
}

static bool run_on_screen(struct top *top, int keyboard)
{
	do {
		for (int key; (key = screen_read_key()) != KEY_NONE; top->must_draw = true) {
			if (!top_view_press(&top->view, top->window, key))
				return false;
		}
		if (top->new_file && !top->view.paused)
			load_window(top);
		if (*top->failure.text)
			return false;
		if (screen_was_disturbed() || top->must_draw)
			top_view_draw(&top->view, top->window,
				      top->warnings.count ? vec_last(&top->warnings) : "");
		top->must_draw = false;
	} while (foreground_wait(top->foreground, keyboard, POLL_MS));
	return true;
}

/* What was last on the screen stays in view, also for a command that ended at once. */
static bool run_interactively(struct top *top)
{
	int keyboard = screen_open();
	bool ended;

	if (keyboard < 0) {
		top->on_screen = false;
		return run_in_pipe(top);
	}
	top_view_init(&top->view, foreground_options(top->foreground)->modes);
	ended = run_on_screen(top, keyboard);
	screen_close();
	top->on_screen = false;
	if (ended && top->new_file)
		load_window(top);
	if (top->window)
		print_window(top);
	vec_foreach(warning, &top->warnings)
		print_warning("%s", *warning);
	return ended;
}

static void top_clear(struct top *top)
{
	vec_foreach(path, &top->files)
		free(*path);
	vec_free(&top->files);
	vec_foreach(warning, &top->warnings)
		free(*warning);
	vec_free(&top->warnings);
	top_window_free(top->window);
	top_view_clear(&top->view);
}

/* The first mode that is asked for and has no stacks, or -1. */
static int mode_without_view(const struct settings *settings, bool command)
{
	CLEANUP(capture_options_clear) struct capture_options options = { 0 };

	if (settings_resolve(&settings->capture, command, &options, NULL) < 0)
		return -1;
	for (int mode = 0; mode < MODE_COUNT; mode++) {
		if ((options.modes & MODE_BIT(mode)) && !mode_views(mode)->profile)
			return mode;
	}
	return -1;
}

static int check(const struct settings *settings, const struct operands *operands)
{
	int mode = mode_without_view(settings, operands->rest);

	if (settings->interval_ns < MIN_INTERVAL_NS)
		return usage_error("top", "--interval must be at least 100ms");
	if (settings->window_ns / settings->interval_ns > MAX_WINDOW_FILES)
		return usage_error("top", "--window may be at most %d intervals", MAX_WINDOW_FILES);
	if (mode >= 0)
		return usage_error("top", "%s has no live view; use 'tracectl record'",
				   mode_name(mode));
	return EXIT_SUCCESS;
}

static int watch(void *parsed, const struct operands *operands)
{
	struct settings *settings = parsed;
	CLEANUP(top_clear)
	struct top top = { .settings = settings,
			   .notifier = { on_warning, &top },
			   .on_screen = !settings->json && screen_is_available() };
	const struct foreground_plan plan = { .name = "top",
					      .settings = &settings->capture,
					      .operands = operands,
					      .temporary = true,
					      .notifier = &top.notifier,
					      .slices = { settings->interval_ns, on_file, &top } };
	uint64_t window_ns = settings->window_ns ?: top.on_screen ? DEFAULT_WINDOW_NS : 0;
	int status = check(settings, operands) ?: foreground_start(&plan, &top.foreground);

	if (status != EXIT_SUCCESS)
		return status;
	/* The command has been forked, so it does not inherit this. We have a folder to remove. */
	signal(SIGPIPE, SIG_IGN);
	settings->rows = settings->rows ?: UINT64_MAX;
	top.window_files = MAX(window_ns / settings->interval_ns, 1);
	if (!(top.on_screen ? run_interactively(&top) : run_in_pipe(&top)))
		foreground_leave_command(top.foreground);
	status = foreground_finish(top.foreground);
	return *top.failure.text ? print_error("%s", top.failure.text) : status;
}

#define FIELD(name) offsetof(struct settings, name)

static const struct flag flags[] = {
	{ "interval", 0, FLAG_DURATION, FIELD(interval_ns), "TIME", .help = "Between updates",
	  .fallback = "1s" },
	{ "window", 0, FLAG_DURATION, FIELD(window_ns), "TIME",
	  .help = "How far back each update looks, in whole intervals",
	  .fallback = "3s on a terminal, one interval in a pipe" },
	{ "top", 'n', FLAG_NUMBER, FIELD(rows), "N",
	  .help = "Rows that are printed, in a pipe or at the end; 0 for all", .fallback = "20" },
	{ 0 },
};

static const struct flag_table view_table = { .flags = flags };

COMMAND(.name = "top", .group = COMMANDS_RECORDING, .run = watch,
	.settings = &(struct settings){ .interval_ns = NS_PER_SEC, .rows = DEFAULT_ROWS },
	.summary = "Watch the hottest functions live",
	.usage = "[OPTIONS] (TARGET | -- COMMAND...)",
	.description = "Shows the hottest functions, or with --function their call rates and "
		       "latencies. Into a pipe it prints a table at every interval. It needs no "
		       "daemon and keeps no trace.\n"
		       "Keys: s sorts, p pauses, the arrows choose a function, Enter opens its "
		       "callers, m changes the mode and q quits.",
	.flags = FLAGS({ &view_table, 0 }, { &json_flag, FIELD(json) },
		       { &capture_flags[OPTIONS_TARGET], FIELD(capture) },
		       { &live_capture_flags, FIELD(capture) }, { &frame_flags, FIELD(input) }),
	.examples = EXAMPLES({ "Where a running process spends its time",
			       "tracectl top --pid 812" },
			     { "Call rates and latencies",
			       "tracectl top --pid 812 -f 'libsqlite3:sqlite3_step'" }));
