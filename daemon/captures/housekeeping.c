#include "daemon/captures/housekeeping.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/captures/access.h"
#include "daemon/captures/metrics.h"
#include "daemon/captures/metrics_endpoint.h"
#include "daemon/log.h"
#include "daemon/offload.h"

#include <fcntl.h>

#define SWEEPS_PER_AGE 10
#define SWEEP_INTERVAL_MAX_NS (3600 * NS_PER_SEC)
#define FLOOR_INTERVAL_NS NS_PER_SEC
#define TIMER_SLACK_US 10000

/* It owns both. With no `dir`, the name is a path. */
struct named_file {
	int dir;
	char *name;
};

typedef VEC(struct named_file) file_list;

/* Each `busy` part belongs to a thread for as long as that is set. */
struct housekeeping {
	struct daemon_state daemon;
	struct push *push;
	struct metrics_endpoint *endpoint;
	sd_event_source *sweep_timer, *floor_timer, *metrics_timer;
	struct metrics_daemon state;
	bool sweep_again, metrics_again;
	struct {
		bool busy, only_for_room;
		struct retention_settings settings;
		file_list folders; /* each with the output to sweep in it; with none, all of it */
	} retention;
	struct {
		struct push *push;  /* of an earlier configuration; the next needs its spool */
		file_list finished; /* meanwhile, for the next */
	} retiring;
	struct {
		bool busy, failing;
		char *path, *old_path, *text;
	} metrics;
};

static void start_sweep(struct housekeeping *housekeeping);
static void start_metrics(struct housekeeping *housekeeping);

static void files_add(file_list *files, int dir, const char *name)
{
	int copy = fcntl(dir, F_DUPFD_CLOEXEC, 0);

	if (copy >= 0)
		vec_push(files, (struct named_file){ copy, name ? xstrdup(name) : NULL });
}

static void files_clear(file_list *files)
{
	vec_foreach(file, files) {
		closep(&file->dir);
		free(file->name);
	}
	vec_free(files);
}

static size_t sweep_folder(const struct housekeeping *housekeeping, int dir, const char *output)
{
	const struct retention_settings *settings = &housekeeping->retention.settings;

	if (housekeeping->retention.only_for_room && !retention_lacks_room(settings, dir))
		return 0;
	return retention_apply(settings, dir, output, &log_notifier);
}

static size_t sweep_path(const struct housekeeping *housekeeping, const char *path)
{
	CLEANUP(handles_close) struct capture_handles handles = HANDLES_EMPTY;

	if (handles_open_output(&handles, path, NULL) < 0)
		return 0;
	return sweep_folder(housekeeping, handles.output_dir, handles.output_name);
}

static void sweep_folders(void *context)
{
	struct housekeeping *housekeeping = context;
	size_t deleted = 0;

	vec_foreach(folder, &housekeeping->retention.folders)
		deleted += folder->dir < 0 ? sweep_path(housekeeping, folder->name)
					   : sweep_folder(housekeeping, folder->dir, folder->name);
	if (deleted)
		log_info("retention deleted %zu file%s%s", deleted, deleted == 1 ? "" : "s",
			 housekeeping->retention.only_for_room ? " to keep min-free" : "");
}

static void end_sweep(void *context)
{
	struct housekeeping *housekeeping = context;

	files_clear(&housekeeping->retention.folders);
	housekeeping->retention.busy = false;
	if (housekeeping->sweep_again)
		start_sweep(housekeeping);
}

/* A configured capture that is not running has its turn too: it may be waiting for the room. */
static void list_folders(const struct daemon_state *daemon, file_list *folders)
{
	files_add(folders, daemon->state->fd, NULL);
	vec_foreach(each, daemon->jobs) {
		const struct capture_job *job = *each;

		if (!job->owner.privileged || !capture_rotates(&job->options) ||
		    !job->options.output)
			continue;
		if (!job->capture)
			vec_push(folders, (struct named_file){ -1, xstrdup(job->output) });
		else if (!streq(job->handles.output_dir_path, daemon->state->path))
			files_add(folders, job->handles.output_dir, job->handles.output_name);
	}
}

static void offload_sweep(struct housekeeping *housekeeping, bool only_for_room)
{
	const struct daemon_state *daemon = &housekeeping->daemon;

	housekeeping->retention.busy = true;
	housekeeping->retention.only_for_room = only_for_room;
	housekeeping->retention.settings = daemon->config->retention;
	list_folders(daemon, &housekeeping->retention.folders);
	if (offload(daemon->loop, sweep_folders, end_sweep, housekeeping) < 0)
		end_sweep(housekeeping);
}

static void start_sweep(struct housekeeping *housekeeping)
{
	housekeeping->sweep_again = housekeeping->retention.busy;
	if (!housekeeping->retention.busy &&
	    retention_is_on(&housekeeping->daemon.config->retention))
		offload_sweep(housekeeping, false);
}

char *housekeeping_metrics(struct housekeeping *housekeeping, const struct peer *peer)
{
	const struct daemon_state *daemon = &housekeeping->daemon;
	AUTO_VEC VEC(struct metrics_capture) captures = { 0 };
	bool with_push = housekeeping->push && peer->privileged;
	struct push_stats push = { 0 };

	vec_foreach(job, daemon->jobs) {
		struct metrics_capture capture = { .name = (*job)->id };

		/* One that is starting may still share its name with one that has ended. */
		if (!access_may_see(peer, &(*job)->owner) ||
		    jobs_find_own(daemon->jobs, &(*job)->owner, (*job)->name) != *job)
			continue;
		job_get_status(*job, &capture.status);
		vec_push(&captures, capture);
	}
	if (with_push)
		push = push_get_stats(housekeeping->push);
	return metrics_text(&housekeeping->state, captures.items, captures.count,
			    with_push ? &push : NULL);
}

static char *all_metrics(void *housekeeping)
{
	struct peer self;

	peer_of_daemon(&self);
	return housekeeping_metrics(housekeeping, &self);
}

static void reset_endpoint(struct housekeeping *housekeeping)
{
	const char *address = housekeeping->daemon.config->metrics_address;

	if (housekeeping->endpoint &&
	    !streq(metrics_endpoint_address(housekeeping->endpoint), address ?: ""))
		metrics_endpoint_free(TAKE(housekeeping->endpoint));
	if (address && !housekeeping->endpoint)
		housekeeping->endpoint = metrics_endpoint_new(housekeeping->daemon.loop, address,
							      all_metrics, housekeeping);
}

static void write_metrics(void *context)
{
	struct housekeeping *housekeeping = context;
	struct error error;
	int r;

	if (housekeeping->metrics.old_path)
		unlink(housekeeping->metrics.old_path);
	if (!housekeeping->metrics.path)
		return;
	r = metrics_write_file(housekeeping->metrics.path, housekeeping->metrics.text, &error);
	if (r < 0 && !housekeeping->metrics.failing)
		log_warning("%s", error.text);
	housekeeping->metrics.failing = r < 0;
}

static void end_metrics(void *context)
{
	struct housekeeping *housekeeping = context;

	free(TAKE(housekeeping->metrics.old_path));
	free(TAKE(housekeeping->metrics.text));
	housekeeping->metrics.busy = false;
	if (housekeeping->metrics_again)
		start_metrics(housekeeping);
}

/* A file that is no longer configured is removed, or the collector would serve it for ever. */
static void start_metrics(struct housekeeping *housekeeping)
{
	const char *path = housekeeping->daemon.config->metrics_file;

	housekeeping->metrics_again = housekeeping->metrics.busy;
	if (housekeeping->metrics.busy || (!path && !housekeeping->metrics.path))
		return;
	if (!streq(path ?: "", housekeeping->metrics.path ?: "")) {
		housekeeping->metrics.old_path = housekeeping->metrics.path;
		housekeeping->metrics.path = path ? xstrdup(path) : NULL;
	}
	housekeeping->metrics.busy = true;
	housekeeping->metrics.text = all_metrics(housekeeping);
	if (offload(housekeeping->daemon.loop, write_metrics, end_metrics, housekeeping) < 0)
		end_metrics(housekeeping);
}

static int repeat_after(sd_event_source *timer, uint64_t ns)
{
	sd_event_source_set_time_relative(timer, ns / NS_PER_US);
	return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static int on_metrics_time(sd_event_source *timer, UNUSED uint64_t now, void *userdata)
{
	struct housekeeping *housekeeping = userdata;

	start_metrics(housekeeping);
	return repeat_after(timer, housekeeping->daemon.config->metrics_interval_ns);
}

/* Others fill the disk too, and at their own pace. */
static int on_floor_time(sd_event_source *timer, UNUSED uint64_t now, void *userdata)
{
	struct housekeeping *housekeeping = userdata;

	if (!housekeeping->retention.busy)
		offload_sweep(housekeeping, true);
	return repeat_after(timer, FLOOR_INTERVAL_NS);
}

static int on_sweep_time(sd_event_source *timer, UNUSED uint64_t now, void *userdata)
{
	struct housekeeping *housekeeping = userdata;
	uint64_t interval = housekeeping->daemon.config->retention.max_age_ns / SWEEPS_PER_AGE;

	start_sweep(housekeeping);
	return repeat_after(timer, MIN(MAX(interval, NS_PER_SEC), SWEEP_INTERVAL_MAX_NS));
}

/* One that is wanted first fires at once. */
static void reset_timer(struct housekeeping *housekeeping, sd_event_source **timer, bool wanted,
			sd_event_time_handler_t handler)
{
	*timer = sd_event_source_disable_unref(*timer);
	if (wanted && sd_event_add_time_relative(housekeeping->daemon.loop, timer, CLOCK_MONOTONIC,
						 0, TIMER_SLACK_US, handler, housekeeping) < 0)
		log_error("cannot set a timer; metrics or retention will lag");
}

static void start_push(struct housekeeping *housekeeping)
{
	const struct daemon_state *daemon = &housekeeping->daemon;
	struct error error;

	if (housekeeping->push || housekeeping->retiring.push)
		return;
	if (daemon->config->push.url && push_new(&daemon->config->push, daemon->state->fd,
						 &log_notifier, &housekeeping->push, &error) < 0)
		log_error("nothing will be pushed: %s", error.text);
	vec_foreach(file, &housekeeping->retiring.finished)
		if (housekeeping->push)
			push_submit(housekeeping->push, file->dir, file->name);
	files_clear(&housekeeping->retiring.finished);
}

static void free_old_push(void *context)
{
	struct housekeeping *housekeeping = context;

	push_free(housekeeping->retiring.push);
}

static void follow_old_push(void *context)
{
	struct housekeeping *housekeeping = context;

	housekeeping->retiring.push = NULL;
	start_push(housekeeping);
}

/* Off the loop, since it waits for conversions, a secret's file or a name server. */
static void retire_push(struct housekeeping *housekeeping)
{
	housekeeping->retiring.push = TAKE(housekeeping->push);
	if (offload(housekeeping->daemon.loop, free_old_push, follow_old_push, housekeeping) < 0)
		push_free(TAKE(housekeeping->retiring.push));
}

void housekeeping_restart_push(struct housekeeping *housekeeping)
{
	if (housekeeping->push)
		retire_push(housekeeping);
	start_push(housekeeping);
}

void housekeeping_reconfigure(struct housekeeping *housekeeping, bool push_changed)
{
	const struct config *config = housekeeping->daemon.config;

	housekeeping->state.reload_failed = false;
	if (push_changed || !housekeeping->push)
		housekeeping_restart_push(housekeeping);
	if (!config->metrics_file)
		start_metrics(housekeeping);
	reset_endpoint(housekeeping);
	reset_timer(housekeeping, &housekeeping->metrics_timer, config->metrics_file,
		    on_metrics_time);
	reset_timer(housekeeping, &housekeeping->sweep_timer, config->retention.max_age_ns,
		    on_sweep_time);
	reset_timer(housekeeping, &housekeeping->floor_timer, config->retention.min_free,
		    on_floor_time);
	if (!config->retention.max_age_ns)
		start_sweep(housekeeping);
}

void housekeeping_reload_failed(struct housekeeping *housekeeping)
{
	housekeeping->state.reload_failed = true;
	start_metrics(housekeeping);
}

void housekeeping_leave(struct housekeeping *housekeeping)
{
	housekeeping->state.stopped = true;
	start_metrics(housekeeping);
}

/* Its last file is not complete, and so is never announced, but it is retention's now. */
void housekeeping_capture_failed(struct housekeeping *housekeeping, const struct capture_job *job)
{
	if (job->owner.privileged)
		start_sweep(housekeeping);
}

static void keep_for_next_push(struct housekeeping *housekeeping, int dir, const char *name)
{
	if (housekeeping->retiring.finished.count < PUSH_MAX_WAITING)
		files_add(&housekeeping->retiring.finished, dir, name);
	else
		log_warning("cannot push %s: the old [push] has yet to end; check its files", name);
}

/* A snapshot repeats samples, and a capture for a quick look is not the fleet's business. */
void housekeeping_file_done(struct housekeeping *housekeeping, struct capture_job *job,
			    const char *name)
{
	bool rotates = capture_rotates(&job->options);

	if (!job->owner.privileged || handles_is_snapshot(&job->handles, name))
		return;
	if (housekeeping->push && (rotates || job->configured))
		push_submit(housekeeping->push, job->handles.output_dir, name);
	else if (housekeeping->retiring.push && (rotates || job->configured))
		keep_for_next_push(housekeeping, job->handles.output_dir, name);
	if (rotates)
		start_sweep(housekeeping);
}

struct housekeeping *housekeeping_new(struct daemon_state daemon)
{
	struct housekeeping *housekeeping = xcalloc(1, sizeof(*housekeeping));

	housekeeping->daemon = daemon;
	return housekeeping;
}

void housekeeping_free(struct housekeeping *housekeeping)
{
	if (!housekeeping)
		return;
	metrics_endpoint_free(housekeeping->endpoint);
	push_free(housekeeping->push);
	files_clear(&housekeeping->retiring.finished);
	sd_event_source_disable_unref(housekeeping->sweep_timer);
	sd_event_source_disable_unref(housekeeping->floor_timer);
	sd_event_source_disable_unref(housekeeping->metrics_timer);
	/* A thread that is stuck on a disk may yet come back to it. */
	if (housekeeping->retention.busy || housekeeping->metrics.busy ||
	    housekeeping->retiring.push)
		return;
	free(housekeeping->metrics.path);
	free(housekeeping);
}
