#include "capture/files.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/procfs.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/output_file.h"
#include "target/host.h"
#include "trace/rotated_name.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/utsname.h>

/* Each holds a copy of the queue until the disk has taken it. */
#define SNAPSHOTS_PENDING_MAX 4
/* Files that stay open for their names. Past this, the next rotation waits too. */
#define PENDING_MAX 64
/*
 * At the end, a disk that takes nothing for this long fails the capture rather than hang its stop.
 */
#define DISK_PATIENCE_S 15
#define LOOK_INTERVAL_NS (500 * NS_PER_MS)
/* Long enough for the daemon's retention to make room, if it can. */
#define LOOKS_UNDER_FLOOR_MAX 6

/* What to do when the writer is through with a request. */
struct request {
	struct files *files;
	char *name;    /* of the file; NULL if there is none */
	bool announce; /* the file is one of the capture's own, and complete */
	bool answer, last;
	void *cookie;
};

static struct output_file output_named(const struct files *files, const char *name)
{
	const struct capture_request *request = &files->capture->request;

	return (struct output_file){ request->output_dir, request->output_dir_path, name,
				     request->client };
}

static bool rotates(const struct files *files)
{
	const struct capture_request *request = &files->capture->request;

	return request->output_name &&
	       (request->options->rotate_ns || request->options->rotate_size);
}

static bool streams(const struct files *files)
{
	return files->capture->request.options->flush.policy == FLUSH_STREAM;
}

/* A capture that does not stream writes no more than its queue holds. */
static int check_floor(const struct files *files, struct error *error)
{
	const struct capture_request *request = &files->capture->request;
	struct output_file file = output_named(files, request->output_name);
	uint64_t floor = request->min_free && streams(files) ? *request->min_free : 0;
	uint64_t room = floor ? disk_free_bytes(file.dir) : 0;

	if (room >= floor)
		return 0;
	error_format(error,
		     "its disk has %s free, and the daemon's min-free is %s; make room, or write "
		     "somewhere else",
		     size_text(room).text, size_text(floor).text);
	return output_file_blame(&file, -ENOSPC, error);
}

int files_check(struct files *files, struct error *error)
{
	struct output_file file = output_named(files, files->capture->request.output_name);

	return file.name ? output_file_check(&file, error) ?: check_floor(files, error) : 0;
}

/* The writer's own descriptor is closed on another thread, and holds the file's lock. */
static void follow_file(struct files *files, int fd)
{
	closep(&files->handle);
	files->handle = open(proc_fd_link(fd).text, O_PATH | O_CLOEXEC);
	files->is_deleted = false;
}

/* Both signs are needed: a name may end so, and some file systems count no links. */
static bool has_been_deleted(const struct files *files)
{
	AUTO_FREE char *path = proc_path_of_fd(files->handle);
	struct statx status;

	return text_ends_with(path, " (deleted)") &&
	       statx(files->handle, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_NLINK, &status) ==
		       0 &&
	       !status.stx_nlink;
}

static int blame_deletion(const struct files *files, const char *outcome, struct error *error)
{
	struct output_file file = output_named(files, files->name);

	error_format(error, "it was deleted during the capture; %s", outcome);
	return output_file_blame(&file, -ENOENT, error);
}

/* Whether the file that is about to be completed can be announced by its name. */
static bool is_in_place(const struct files *files)
{
	int dir = files->capture->request.output_dir;
	AUTO_FREE char *folder = proc_path_of_fd(dir);
	AUTO_FREE char *path = proc_path_of_fd(files->handle);
	const char *rest = text_after(path, folder);
	struct error text;

	/* As a rule this is known without asking a file server, which may not answer. */
	if (!*path || (rest && streq(rest + (*rest == '/'), files->name)))
		return true;
	if (has_been_deleted(files))
		blame_deletion(files, "its events are gone", &text);
	else if (faccessat(dir, files->name, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		return true;
	else
		error_format(&text, "%s was moved during the capture, and is now %s", files->name,
			     path);
	mailbox_warn(files->capture, text.text);
	return false;
}

static int make_writer(struct files *files, int fd, uint64_t wall_ns, struct error *error)
{
	const struct capture_request *request = &files->capture->request;
	const struct capture_options *options = request->options;
	AUTO_FREE struct trace_label *labels = xcalloc(options->labels.count, sizeof(*labels));
	struct host_name host = host_name();
	struct utsname system;
	struct trace_header header = { .modes = files->modes,
				       .name = request->name,
				       .host = host.text,
				       .kernel = system.release,
				       .producer = "tracectl " TRACECTL_VERSION,
				       .options = request->options_text,
				       .start_ns = files->started_ns,
				       .wall_ns = wall_ns,
				       .sample_period_ns = options->sample_period_ns,
				       .cpu_count = sysconf(_SC_NPROCESSORS_ONLN),
				       .labels = labels,
				       .label_count = options->labels.count };
	int r;

	uname(&system);
	for (size_t i = 0; i < header.label_count; i++) {
		const char *label = options->labels.items[i], *equals = strchrnul(label, '=');

		labels[i] =
			(struct trace_label){ xstrndup(label, equals - label), equals + !!*equals };
	}
	r = trace_writer_new(fd, &header, &options->flush, &files->writer, error);
	for (size_t i = 0; i < header.label_count; i++)
		free((char *)labels[i].key);
	return r;
}

int files_open(struct files *files, uint32_t modes, struct error *error)
{
	const struct capture_request *request = &files->capture->request;
	uint64_t wall_ns = clock_read(CLOCK_REALTIME);
	struct output_file file;
	int fd;

	files->modes = modes;
	files->started_ns = clock_now();
	if (request->options->flush.no_file_flush)
		return make_writer(files, -1, wall_ns, error);
	if (!request->output_name) {
		fd = fcntl(request->output_dir, F_DUPFD_CLOEXEC, 0);
		return fd < 0 ? error_set(error, errno, "cannot write the trace: %m")
			      : make_writer(files, fd, wall_ns, error);
	}
	files->name = rotates(files) ? rotated_name(request->output_name, wall_ns)
				     : xstrdup(request->output_name);
	file = output_named(files, files->name);
	fd = output_file_create(&file, &files->draft, error);
	if (fd < 0)
		return fd;
	if (files->draft)
		follow_file(files, fd);
	return make_writer(files, fd, wall_ns, error);
}

void files_start_later(struct files *files, uint64_t start_ns)
{
	files->started_ns = start_ns;
	trace_writer_start_later(files->writer, start_ns);
}

int files_publish(struct files *files, struct error *error)
{
	struct output_file file = output_named(files, files->name);

	return output_file_publish(&file, &files->draft, error);
}

void files_close(struct files *files)
{
	struct output_file file = output_named(files, files->name);

	trace_writer_free(TAKE(files->writer));
	closep(&files->handle);
	output_file_discard(&file, &files->draft);
	free(TAKE(files->name));
}

/*
 * A capture that rotates replaces a deleted file at once. One that keeps its events in the queue
 * can still write them as snapshots. Any other would only fill the disk with what nobody can read.
 */
static int look_at_file(struct files *files, struct error *error)
{
	struct error text;

	if (files->is_deleted || !has_been_deleted(files))
		return 0;
	files->is_deleted = true;
	if (rotates(files))
		return 0;
	if (streams(files))
		return blame_deletion(files, "start a new one", error);
	blame_deletion(files, "take a snapshot to keep its events", &text);
	mailbox_warn(files->capture, text.text);
	return 0;
}

static void look_at_disk(struct files *files)
{
	if (files->lacks_room)
		return;
	if (check_floor(files, &files->room_failure) == 0)
		files->looks_under_floor = 0;
	else
		files->lacks_room = ++files->looks_under_floor == LOOKS_UNDER_FLOOR_MAX;
}

int files_tick(struct files *files, uint64_t time_ns, struct error *error)
{
	struct output_file file = output_named(files, files->name);
	int r = trace_writer_tick(files->writer, time_ns, error);

	if (r < 0)
		return output_file_blame(&file, r, error);
	if (files->handle < 0 || time_ns < files->next_look_ns)
		return 0;
	files->next_look_ns = time_ns + LOOK_INTERVAL_NS;
	look_at_disk(files);
	return look_at_file(files, error);
}

static void on_events_written(void *context, int result)
{
	struct request *request = context;
	struct files *files = request->files;

	if (result >= 0 && request->name && request->announce)
		mailbox_tell_of_file(files->capture, CAPTURE_FILE_READABLE, request->name);
	files->unwritten--;
	wakeup_signal(files->wakeup);
}

static void on_done(void *context, int result, const struct error *failure)
{
	struct request *request = context;
	struct files *files = request->files;
	struct capture *capture = files->capture;
	struct error text = { 0 };

	if (result < 0) {
		struct output_file file = output_named(files, request->name);

		text = *failure;
		file.dir_path = request->answer ? NULL : file.dir_path;
		output_file_blame(&file, result, &text);
	} else if (request->name) {
		snprintf(text.text, sizeof(text.text), "%s", request->name);
		if (request->announce)
			mailbox_tell_of_file(capture, CAPTURE_FILE_DONE, request->name);
	}
	if (request->answer) {
		mailbox_answer(capture, request->cookie, result, &text);
	} else if (request->last) {
		files->result = result;
		files->failure = text;
	} else if (result < 0) {
		mailbox_warn(capture, text.text);
	}
	free(request->name);
	free(request);
	files->pending--;
	wakeup_signal(files->wakeup);
}

static struct trace_done when_done(struct files *files, const char *name, struct request request)
{
	request.files = files;
	request.name = name ? xstrdup(name) : NULL;
	files->pending++;
	files->unwritten++;
	return (struct trace_done){ .call = on_done,
				    .context = xmemdup(&request, sizeof(request)),
				    .events_written = on_events_written };
}

void files_flush(struct files *files, const struct action *action, uint64_t time_ns)
{
	struct request request = { .answer = true, .cookie = action->cookie };
	struct error error;

	if (files->capture->request.options->flush.no_file_flush) {
		error_format(&error,
			     "the capture has --no-file-flush, and so no file; take a snapshot");
		mailbox_answer(files->capture, action->cookie, -EINVAL, &error);
		return;
	}
	if (!rotates(files) && has_been_deleted(files)) {
		blame_deletion(files, "take a snapshot to keep its events", &error);
		mailbox_answer(files->capture, action->cookie, -ENOENT, &error);
		return;
	}
	trace_writer_flush(files->writer, time_ns, when_done(files, files->name, request));
}

static char *numbered_name(const struct files *files, unsigned int number)
{
	return xasprintf("%s.%u", files->capture->request.output_name, number);
}

/* Of the last in the series. */
static void note_triggered(struct files *files, const struct output_file *file)
{
	struct snapshot_series *series = files->capture->request.snapshots;
	unsigned int *numbers = series->triggered;

	if (series->triggered_count == TRIGGER_MAX_FILES) {
		char *oldest = numbered_name(files, numbers[0]);

		output_file_discard(file, &oldest);
		memmove(numbers, numbers + 1, --series->triggered_count * sizeof(*numbers));
	}
	numbers[series->triggered_count++] = series->last;
}

void files_snapshot(struct files *files, const struct action *action, uint64_t time_ns,
		    void (*summarize)(void *context), void *context)
{
	const char *output = files->capture->request.output_name;
	struct request request = { .answer = action, .cookie = action ? action->cookie : NULL };
	struct output_file file = output_named(files, NULL);
	AUTO_FREE char *numbered = NULL;
	struct error error;
	int fd;

	if (action && action->name) {
		file = (struct output_file){ action->dir, NULL, action->name, file.client };
	} else if (output) {
		numbered = numbered_name(files, ++files->capture->request.snapshots->last);
		file.name = numbered;
		request.announce = true;
	}
	if (!file.name)
		fd = error_set(&error, EINVAL,
			       "the capture has no folder for snapshots; name a file");
	else if (files->unwritten >= SNAPSHOTS_PENDING_MAX || files->pending >= PENDING_MAX)
		fd = error_set(&error, EBUSY,
			       "the disk has yet to take the last snapshots; try later");
	else
		fd = output_file_open(&file, &error);

	if (fd >= 0 && !action)
		note_triggered(files, &file);
	if (fd >= 0) {
		summarize(context);
		trace_writer_snapshot(files->writer, fd, time_ns,
				      when_done(files, file.name, request));
	} else if (action) {
		mailbox_answer(files->capture, action->cookie, fd, &error);
	} else {
		mailbox_warn(files->capture, error.text);
	}
}

uint64_t files_rotation_time(const struct files *files, uint64_t time_ns)
{
	const struct capture_options *options = files->capture->request.options;

	if (!rotates(files) || !files->name || files->unwritten || files->pending >= PENDING_MAX)
		return UINT64_MAX;
	if (files->is_deleted ||
	    (options->rotate_size && trace_writer_size(files->writer) >= options->rotate_size))
		return MAX(time_ns, files->started_ns + NS_PER_MS);
	return options->rotate_ns ? files->started_ns + options->rotate_ns : UINT64_MAX;
}

int files_rotate(struct files *files, uint64_t time_ns, void (*summarize)(void *context),
		 void *context, struct error *error)
{
	uint64_t wall_ns = clock_read(CLOCK_REALTIME) - (clock_now() - time_ns);
	AUTO_FREE char *name = rotated_name(files->capture->request.output_name, wall_ns);
	struct output_file file = output_named(files, name);
	int fd = output_file_open(&file, error);
	struct request request = { 0 };

	if (fd < 0)
		return fd;
	request.announce = is_in_place(files);
	follow_file(files, fd);
	summarize(context);
	trace_writer_rotate(files->writer, fd, time_ns, when_done(files, files->name, request));
	free(files->name);
	files->name = TAKE(name);
	files->started_ns = time_ns;
	return 0;
}

int files_finish(struct files *files, uint64_t time_ns, struct error *error)
{
	struct request request = { .last = true };
	struct pollfd wakeup = { .fd = files->wakeup, .events = POLLIN };

	if (!rotates(files) && has_been_deleted(files))
		return blame_deletion(files, "start a new one", error);
	request.announce = is_in_place(files);
	trace_writer_finish(files->writer, time_ns, when_done(files, files->name, request));
	while (files->pending) {
		uint64_t size = trace_writer_total_size(files->writer);

		if (poll(&wakeup, 1, DISK_PATIENCE_S * 1000) == 0 &&
		    trace_writer_total_size(files->writer) == size) {
			struct output_file file = output_named(files, files->name);

			error_format(
				error,
				"nothing has been taken for %d s; check the disk or the reader",
				DISK_PATIENCE_S);
			return output_file_blame(&file, -ETIMEDOUT, error);
		}
		wakeup_clear(wakeup.fd);
	}
	if (files->result < 0)
		*error = files->failure;
	return files->result;
}
