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
#define TIMER_SLACK_US 10000

/* It owns both. */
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
	sd_event_source *sweep_timer, *metrics_timer;
	bool sweep_again;
	struct {
		bool busy;
		struct retention_settings settings;
		file_list folders; /* each with the output to sweep in it; with none, all of it */
	} retention;
	struct {
		struct push *push;  /* of an earlier configuration; the next needs its spool */
		file_list finished; /* meanwhile, for the next */
	} retiring;
	struct {
		bool busy, failing;
		char *path, *text;
	} metrics;
};

static void start_sweep(struct housekeeping *housekeeping);

static void files_add(file_list *files, int dir, const char *name)
{
	int copy = fcntl(dir, F_DUPFD_CLOEXEC, 0);

	if (copy >= 0)
		vec_push(files, (struct named_file){ copy, name ? xstrdup(name) : NULL });
}

static void files_clear(file_list *files)
{
	vec_foreach(file, files) {
		close(file->dir);
		free(file->name);
	}
	vec_free(files);
}

static void sweep_folders(void *context)
{
	struct housekeeping *housekeeping = context;
	size_t deleted = 0;

	vec_foreach(folder, &housekeeping->retention.folders)
		deleted += retention_apply(&housekeeping->retention.settings, folder->dir,
					   folder->name, &log_notifier);
	if (deleted)
		log_info("retention deleted %zu file%s", deleted, deleted == 1 ? "" : "s");
}

static void end_sweep(void *context)
{
	struct housekeeping *housekeeping = context;

	files_clear(&housekeeping->retention.folders);
	housekeeping->retention.busy = false;
	if (housekeeping->sweep_again)
		start_sweep(housekeeping);
}

static void start_sweep(struct housekeeping *housekeeping)
{
	const struct daemon_state *daemon = &housekeeping->daemon;
	const struct retention_settings *settings = &daemon->config->retention;

	housekeeping->sweep_again = housekeeping->retention.busy;
	if (housekeeping->retention.busy || (!settings->max_age_ns && !settings->max_size))
		return;
	housekeeping->retention.busy = true;
	housekeeping->retention.settings = *settings;
	files_add(&housekeeping->retention.folders, daemon->state_dir, NULL);
	vec_foreach(each, daemon->jobs) {
		const struct capture_job *job = *each;

		if (job->capture && job->owner.privileged && capture_rotates(&job->options) &&
		    !streq(job->handles.output_dir_path, daemon->state_path))
			files_add(&housekeeping->retention.folders, job->handles.output_dir,
				  job->handles.output_name);
	}
	if (offload(daemon->loop, sweep_folders, end_sweep, housekeeping) < 0)
		end_sweep(housekeeping);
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
	return metrics_text(captures.items, captures.count, with_push ? &push : NULL);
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
	int r = metrics_write_file(housekeeping->metrics.path, housekeeping->metrics.text, &error);

	if (r < 0 && !housekeeping->metrics.failing)
		log_warning("%s", error.text);
	housekeeping->metrics.failing = r < 0;
}

static void end_metrics(void *context)
{
	struct housekeeping *housekeeping = context;

	free(TAKE(housekeeping->metrics.path));
	free(TAKE(housekeeping->metrics.text));
	housekeeping->metrics.busy = false;
}

static int repeat_after(sd_event_source *timer, uint64_t ns)
{
	sd_event_source_set_time_relative(timer, ns / NS_PER_US);
	return sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static int on_metrics_time(sd_event_source *timer, UNUSED uint64_t now, void *userdata)
{
	struct housekeeping *housekeeping = userdata;
	const struct daemon_state *daemon = &housekeeping->daemon;

	if (!housekeeping->metrics.busy) {
		housekeeping->metrics.busy = true;
		housekeeping->metrics.path = xstrdup(daemon->config->metrics_file);
		housekeeping->metrics.text = all_metrics(housekeeping);
		if (offload(daemon->loop, write_metrics, end_metrics, housekeeping) < 0)
			end_metrics(housekeeping);
	}
	return repeat_after(timer, daemon->config->metrics_interval_ns);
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
	if (daemon->config->push.url && push_new(&daemon->config->push, daemon->state_dir,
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

void housekeeping_reconfigure(struct housekeeping *housekeeping, bool push_changed)
{
	const struct config *config = housekeeping->daemon.config;

	if (push_changed && housekeeping->push)
		retire_push(housekeeping);
	start_push(housekeeping);
	reset_endpoint(housekeeping);
	reset_timer(housekeeping, &housekeeping->metrics_timer, config->metrics_file,
		    on_metrics_time);
	reset_timer(housekeeping, &housekeeping->sweep_timer, config->retention.max_age_ns,
		    on_sweep_time);
	if (!config->retention.max_age_ns)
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
	sd_event_source_disable_unref(housekeeping->metrics_timer);
	/* A thread that is stuck on a disk may yet come back to it. */
	if (!housekeeping->retention.busy && !housekeeping->metrics.busy &&
	    !housekeeping->retiring.push)
		free(housekeeping);
}
