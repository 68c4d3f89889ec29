#include "ctl/input.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/protocol.h"
#include "ctl/command.h"
#include "ctl/modes/mode.h"
#include "ctl/terminal/terminal.h"
#include "ctl/views/summary.h"
#include "trace/rotated_name.h"

#include <ctype.h>
#include <strings.h>
#include <sys/stat.h>

#define CAPTURE_ATTEMPTS 3

#define FIELD(name) offsetof(struct input, name)

static int add_item(struct event_selection *selection, const struct flag *flag, const char *item,
		    struct error *error)
{
	unsigned long number;
	char *end;

	if (flag->offset == FIELD(selection.keys))
		return group_keys_add(&selection->keys, item + strspn(item, " "), error);
	if (flag->offset == FIELD(selection.modes)) {
		int mode = mode_from_name(item);

		if (mode < 0)
			return error_set(error, EINVAL, "unknown mode '%s'; the modes are: %s",
					 item, flag->choices);
		selection->modes |= MODE_BIT(mode);
		return 0;
	}
	number = strtoul(item, &end, 10);
	if (!isdigit((unsigned char)*item) || *end || number > UINT32_MAX)
		return error_set(error, EINVAL, "--%s takes numbers such as 812,813, not '%s'",
				 flag->name, item);
	vec_push(flag->offset == FIELD(selection.pids) ? &selection->pids : &selection->tids,
		 number);
	return 0;
}

static int set_list(struct event_selection *selection, const struct flag *flag, const char *value,
		    struct error *error)
{
	AUTO_FREE char *copy = xstrdup(value);
	int r = 0;

	for (char *rest = copy; rest && r == 0;)
		r = add_item(selection, flag, strsep(&rest, ","), error);
	return r;
}

int input_parse_time(const struct flag *flag, const char *text, struct time_bound *bound,
		     struct error *error)
{
	int r = time_bound_parse(text, clock_read(CLOCK_REALTIME), bound);

	if (r == 0)
		return 0;
	if (r == -ENOENT)
		return error_set(error, EINVAL,
				 "--%s: the time zone in '%s' is neither UTC nor the local one; "
				 "give its offset, such as +01:00, or set TZ",
				 flag->name, text);
	return error_set(error, EINVAL,
			 "--%s takes a time after the start (2s), before the end (-10m) or on the "
			 "clock (14:05, 'yesterday 23:00', 2025-01-31T14:05+01:00, @1738328700), "
			 "not '%s'",
			 flag->name, text);
}

/* It also chooses the mode that has it, unless --mode does. */
static int set_metric(struct event_selection *selection, const struct flag *flag, const char *name,
		      struct error *error)
{
	for (int mode = 0; mode < MODE_COUNT; mode++) {
		const struct profile_type *type = mode_views(mode)->profile;

		if (!type || !profile_metric(type, name))
			continue;
		selection->metric = name;
		selection->modes = selection->modes ?: MODE_BIT(mode);
		return 0;
	}
	return error_set(error, EINVAL, "--metric is one of %s, not '%s'", flag->value, name);
}

static int set_filter(void *settings, const struct flag *flag, const char *value,
		      struct error *error)
{
	struct event_selection *selection = &((struct input *)settings)->selection;
	void *field = (char *)settings + flag->offset;

	switch (flag->offset) {
	case FIELD(selection.from):
	case FIELD(selection.to):
		return input_parse_time(flag, value, field, error);
	case FIELD(selection.container):
	case FIELD(selection.unit):
	case FIELD(selection.pod):
	case FIELD(selection.namespace):
		*(const char **)field = value;
		return *value ? 0
			      : error_set(error, EINVAL, "--%s needs a value: %s", flag->name,
					  flag->value);
	case FIELD(selection.labels):
		if (*value == '=' || !strchr(value, '='))
			return error_set(error, EINVAL,
					 "--label takes KEY=VALUE, such as env=prod, not '%s'",
					 value);
		vec_push(&selection->labels, value);
		return 0;
	case FIELD(selection.metric):
		return set_metric(selection, flag, value, error);
	case FIELD(selection.state):
		if (strcasecmp(value, "running") != 0 && strcasecmp(value, "blocked") != 0)
			return error_set(error, EINVAL, "--state is running or blocked, not '%s'",
					 value);
		selection->state = strcasecmp(value, "running") ? STATE_BLOCKED : STATE_RUNNING;
		return 0;
	default:
		return set_list(selection, flag, value, error);
	}
}

static void clear_filters(void *settings)
{
	selection_clear(&((struct input *)settings)->selection);
}

/* The first few choose kinds of events, and the rest whose they are and when. */
#define KIND_FILTERS 3

static const struct flag filters[] = {
	{ "mode", 0, FLAG_CUSTOM, FIELD(selection.modes), "LIST", .help = "Only these modes",
	  .choices = MODE_NAMES(" ") },
	{ "state", 0, FLAG_CUSTOM, FIELD(selection.state), "running|blocked",
	  .help = "Only these samples of a --clock wall trace", .choices = "running blocked" },
	{ "metric", 0, FLAG_CUSTOM, FIELD(selection.metric), "live|allocated|resident",
	  .help = "What weighs the stacks of memory mode",
	  .fallback = "live; without a heap, resident", .choices = "live allocated resident" },
	{ "pid", 'p', FLAG_CUSTOM, FIELD(selection.pids), "PID,...",
	  .help = "Only these processes" },
	{ "tid", 0, FLAG_CUSTOM, FIELD(selection.tids), "TID,...", .help = "Only these threads" },
	{ "container", 0, FLAG_CUSTOM, FIELD(selection.container), "ID|NAME",
	  .help = "Only this container: its name, the start of its id, or NAMESPACE/POD/NAME" },
	{ "unit", 0, FLAG_CUSTOM, FIELD(selection.unit), "UNIT", .help = "Only this systemd unit" },
	{ "pod", 0, FLAG_CUSTOM, FIELD(selection.pod), "[NAMESPACE/]NAME",
	  .help = "Only this pod" },
	{ "namespace", 0, FLAG_CUSTOM, FIELD(selection.namespace), "NAME",
	  .help = "Only the pods of this namespace" },
	{ "label", 0, FLAG_CUSTOM, FIELD(selection.labels), "KEY=VALUE",
	  .help = "Only what was recorded with this label, or on host=NAME; repeatable" },
	{ "from", 0, FLAG_CUSTOM, FIELD(selection.from), "TIME",
	  .help = "Nothing earlier: 2s after the start, -10m before the end, 14:05, yesterday, "
		  "or 2025-01-31T14:05Z" },
	{ "to", 0, FLAG_CUSTOM, FIELD(selection.to), "TIME", .help = "Nothing later" },
	{ 0 },
};

static const struct flag frames[] = {
	{ "hide-frame", 0, FLAG_LIST, FIELD(selection.frames.names), "GLOB",
	  .help = "Credit these functions to their callers; repeatable" },
	{ "hide-path", 0, FLAG_LIST, FIELD(selection.frames.paths), "GLOB",
	  .help = "Credit code inlined from these files to its caller; repeatable" },
	{ "raw-frames", 0, FLAG_SWITCH, FIELD(selection.frames.raw),
	  .help = "Show every frame: also those of standard libraries, interpreters and the "
		  "tracer" },
	{ "fold-frames", 0, FLAG_SWITCH, FIELD(selection.frames.folded),
	  .help = "Fold standard libraries and interpreters into their callers in JSON and exports "
		  "too, as tables and pages do" },
	{ 0 },
};

static const struct flag keys[] = {
	{ "by", 0, FLAG_CUSTOM, FIELD(selection.keys), "KEY,...",
	  .help = "Tell events apart by: " GROUP_KEY_NAMES " label:NAME arg:NAME",
	  .choices = GROUP_KEY_NAMES },
	{ 0 },
};

static const struct flag stored_capture[] = {
	{ "capture", 0, FLAG_TEXT, FIELD(capture), "NAME",
	  .help = "Read the daemon's files of this capture, rotated ones included" },
	{ "state-dir", 0, FLAG_TEXT, FIELD(state_dir), "DIR", .help = "Where the daemon keeps them",
	  .fallback = "$TRACECTL_STATE_DIR, or " DEFAULT_STATE_DIR },
	{ 0 },
};

const struct flag_table filter_flags = {
	.title = "Filters", .flags = filters, .set = set_filter, .clear = clear_filters
};
const struct flag_table subject_flags = { .title = "Filters",
					  .flags = filters + KIND_FILTERS,
					  .set = set_filter,
					  .clear = clear_filters };
const struct flag_table frame_flags = {
	.title = "Frames", .flags = frames, .set = set_filter, .clear = clear_filters
};
const struct flag_table group_flags = { .flags = keys, .set = set_filter, .clear = clear_filters };
const struct flag_table stored_capture_flags = { .title = "In place of files",
						 .flags = stored_capture };

static void show_progress(uint64_t done, uint64_t total)
{
	if (done < total)
		status_line_show("Reading: %.0f%% of %s", 100.0 * done / total,
				 size_text(total).text);
	else
		status_line_clear();
}

/* A file that ends within its header has no modes, so no command would read it and be warned. */
static void read_to_end(struct source *source)
{
	struct trace_event event;

	while (source_next(source, &event, NULL) > 0)
		continue;
}

const char *input_path(const char *operand)
{
	return streq(operand, "-") ? "/dev/stdin" : operand;
}

static int try_open(const struct input *input, char *const *paths, size_t count,
		    struct source **out, struct error *error)
{
	AUTO_FREE const char **files = xcalloc(count, sizeof(*files));
	int r;

	for (size_t i = 0; i < count; i++)
		files[i] = input_path(paths[i]);
	r = source_open(files, count, &input->selection, &warning_printer, out, error);
	if (r < 0)
		return r;
	(*out)->show_progress = show_progress;
	if (input->capture)
		source_expect_live(*out);
	if (!source_modes(*out))
		read_to_end(*out);
	return 0;
}

static int open_files(const struct input *input, char *const *paths, size_t count,
		      struct source **out)
{
	struct error error;

	return try_open(input, paths, count, out, &error) < 0 ? print_error("%s", error.text)
							      : EXIT_SUCCESS;
}

int input_open_file(const struct input *input, const char *path, struct source **out)
{
	return open_files(input, (char *const *)&path, 1, out);
}

/* A file that the daemon has only just begun is still empty. */
static bool has_content(DIR *dir, const char *name)
{
	struct stat status;

	return fstatat(dirfd(dir), name, &status, 0) == 0 && status.st_size > 0;
}

static int try_capture(const struct input *input, DIR *dir, const char *folder, struct source **out,
		       struct error *error)
{
	AUTO_FREE char *output = xasprintf("%s.trace", input->capture);
	AUTO_VEC VEC(char *) paths = { 0 };
	int r;

	rewinddir(dir);
	for (struct dirent *entry; (entry = readdir(dir));) {
		if ((streq(entry->d_name, output) ||
		     rotated_name_belongs_to(entry->d_name, output)) &&
		    has_content(dir, entry->d_name))
			vec_push(&paths, xasprintf("%s/%s", folder, entry->d_name));
	}
	if (!paths.count)
		return error_set(error, ENODATA,
				 "%s has no files of a capture named '%s'; 'tracectl list' shows "
				 "where each capture writes",
				 folder, input->capture);
	r = try_open(input, paths.items, paths.count, out, error);
	vec_foreach(path, &paths)
		free(*path);
	return r;
}

/* The daemon gives each user but root a folder of their own in its state folder. */
static char *capture_folder(const struct input *input)
{
	const char *state = input->state_dir ?: getenv("TRACECTL_STATE_DIR") ?: DEFAULT_STATE_DIR;
	AUTO_FREE char *own = xasprintf("%s/" USER_FOLDER_FORMAT, state, geteuid());

	return geteuid() != 0 && access(own, F_OK) == 0 ? TAKE(own) : xstrdup(state);
}

static int open_capture(const struct input *input, struct source **out)
{
	AUTO_FREE char *folder = capture_folder(input);
	CLEANUP(closedirp) DIR *dir = opendir(folder);
	struct error error;
	int r = -ENOENT;

	if (!dir)
		return print_error("cannot read the daemon's state folder %s: %m; %s", folder,
				   errno == EACCES ? "run as root" : "name it with --state-dir");
	/* Retention may delete a file between its listing and its opening. */
	for (int attempt = 0; r == -ENOENT && attempt < CAPTURE_ATTEMPTS; attempt++)
		r = try_capture(input, dir, folder, out, &error);
	return r < 0 ? print_error("%s", error.text) : EXIT_SUCCESS;
}

int input_open(const struct input *input, const struct operands *operands, struct source **out)
{
	size_t count = operands->count + operands->rest_count;

	if (input->capture ? count > 0 : input->state_dir != NULL) {
		print_error(input->capture ? "give either files or --capture, not both"
					   : "--state-dir is only of use with --capture NAME");
		return EXIT_USAGE;
	}
	if (input->capture)
		return open_capture(input, out);
	if (count)
		return open_files(input, operands->words, count, out);
	if (access(DEFAULT_TRACE, F_OK) < 0 && errno == ENOENT)
		return print_error("there is no " DEFAULT_TRACE " here; name a trace file, or make "
				   "one with 'tracectl record'");
	return input_open_file(input, DEFAULT_TRACE, out);
}

void input_warn_of_losses(const struct source *source)
{
	const struct trace_summary *summary = trace_reader_summary(source->reader);

	foreach_mode_in(mode, source_modes(source)) {
		const struct trace_counts *counts = &summary->mode_counts[mode];
		/* The reader has told of the unreadable ones, and their cause is the file. */
		uint64_t lost = counts->lost - summary->unreadable[mode];

		if (lost > counts->untimed)
			print_warning("%s events of %s mode were lost while recording; a larger "
				      "--ring-size or --buffer-max would keep more",
				      count_text(lost - counts->untimed).text, mode_name(mode));
		summary_warn_of_untimed(counts->untimed);
	}
}
