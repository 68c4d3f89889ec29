#include "daemon/housekeeping.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "daemon/access.h"
#include "daemon/log.h"
#include "daemon/metrics.h"
#include "daemon/offload.h"

#include <fcntl.h>

#define SWEEPS_PER_AGE 10
#define SWEEP_INTERVAL_MAX_NS (3600 * NS_PER_SEC)
#define TIMER_SLACK_US 10000

/* A folder to apply retention to, and the output in it; with no output, all of it. */
struct sweep {
	int dir;
	char *output;
};

/* Each `busy` part belongs to a thread for as long as that is set. */
struct housekeeping {
	struct manager *manager;
	struct push *push;
	sd_event_source *sweep_timer, *metrics_timer;
	bool sweep_again;
	struct {
		bool busy;
		struct retention_settings settings;
		VEC(struct sweep) folders;
	} retention;
	struct {
		bool busy, failing;
		char *path, *text;
	} metrics;
};

static void start_sweep(struct housekeeping *housekeeping);

static void sweep_folders(void *context)
{
	struct housekeeping *housekeeping = context;
	size_t deleted = 0;

	vec_foreach(folder, &housekeeping->retention.folders)
		deleted += retention_apply(&housekeeping->retention.settings, folder->dir,
					   folder->output, NULL, &log_notifier);
	if (deleted)
		log_info("retention deleted %zu file%s", deleted, deleted == 1 ? "" : "s");
}

static void end_sweep(void *context)
{
	struct housekeeping *housekeeping = context;

	vec_foreach(folder, &housekeeping->retention.folders) {
		close(folder->dir);
		free(folder->output);
	}
	vec_free(&housekeeping->retention.folders);
	housekeeping->retention.busy = false;
	if (housekeeping->sweep_again)
		start_sweep(housekeeping);
}

static void add_folder(struct housekeeping *housekeeping, int dir, const char *output)
{
	int copy = fcntl(dir, F_DUPFD_CLOEXEC, 0);

	if (copy >= 0)
		vec_push(&housekeeping->retention.folders,
			 (struct sweep){ copy, output ? xstrdup(output) : NULL });
}

static void start_sweep(struct housekeeping *housekeeping)
{
	const struct manager *manager = housekeeping->manager;
	const struct retention_settings *settings = &manager->config.retention;

	housekeeping->sweep_again = housekeeping->retention.busy;
	if (housekeeping->retention.busy || (!settings->max_age_ns && !settings->max_size))
		return;
	housekeeping->retention.busy = true;
	housekeeping->retention.settings = *settings;
	add_folder(housekeeping, manager->state_dir, NULL);
	vec_foreach(each, &manager->jobs) {
		const struct job *job = *each;

		if (job->capture && job->owner.privileged && capture_rotates(&job->options) &&
		    !streq(job->handles.output_dir_path, manager->state_path))
			add_folder(housekeeping, job->handles.output_dir, job->handles.output_name);
	}
	if (offload(manager->loop, sweep_folders, end_sweep, housekeeping) < 0)
		end_sweep(housekeeping);
}

char *housekeeping_metrics(struct housekeeping *housekeeping, const struct peer *peer)
{
	const struct manager *manager = housekeeping->manager;
	AUTO_VEC VEC(struct metrics_capture) captures = { 0 };
	bool with_push = housekeeping->push && peer->privileged;
	struct push_stats push = { 0 };

	vec_foreach(job, &manager->jobs) {
		struct metrics_capture capture = { .name = (*job)->id };

		/* One that is starting may still share its name with one that has ended. */
		if (!access_may_see(peer, &(*job)->owner) ||
		    manager_find_own(manager, &(*job)->owner, (*job)->name) != *job)
			continue;
		job_get_status(*job, &capture.status);
		vec_push(&captures, capture);
	}
	if (with_push)
		push = push_get_stats(housekeeping->push);
	return metrics_text(captures.items, captures.count, with_push ? &push : NULL);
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
	const struct manager *manager = housekeeping->manager;
	struct peer self;

	if (!housekeeping->metrics.busy) {
		peer_of_daemon(&self);
		housekeeping->metrics.busy = true;
		housekeeping->metrics.path = xstrdup(manager->config.metrics_file);
		housekeeping->metrics.text = housekeeping_metrics(housekeeping, &self);
		if (offload(manager->loop, write_metrics, end_metrics, housekeeping) < 0)
			end_metrics(housekeeping);
	}
	return repeat_after(timer, manager->config.metrics_interval_ns);
}

static int on_sweep_time(sd_event_source *timer, UNUSED uint64_t now, void *userdata)
{
	struct housekeeping *housekeeping = userdata;
	uint64_t interval = housekeeping->manager->config.retention.max_age_ns / SWEEPS_PER_AGE;

	start_sweep(housekeeping);
	return repeat_after(timer, MIN(MAX(interval, NS_PER_SEC), SWEEP_INTERVAL_MAX_NS));
}

/* One that is wanted first fires at once. */
static void reset_timer(struct housekeeping *housekeeping, sd_event_source **timer, bool wanted,
			sd_event_time_handler_t handler)
{
	*timer = sd_event_source_disable_unref(*timer);
	if (wanted &&
	    sd_event_add_time_relative(housekeeping->manager->loop, timer, CLOCK_MONOTONIC, 0,
				       TIMER_SLACK_US, handler, housekeeping) < 0)
		log_error("cannot set a timer; metrics or retention will lag");
}

void housekeeping_reconfigure(struct housekeeping *housekeeping, bool push_changed)
{
	const struct manager *manager = housekeeping->manager;
	const struct config *config = &manager->config;
	struct error error;

	if (push_changed && housekeeping->push)
		push_free(TAKE(housekeeping->push));
	if (config->push.url && !housekeeping->push &&
	    push_new(&config->push, manager->state_dir, &log_notifier, &housekeeping->push,
		     &error) < 0)
		log_error("nothing will be pushed: %s", error.text);
	reset_timer(housekeeping, &housekeeping->metrics_timer, config->metrics_file,
		    on_metrics_time);
	reset_timer(housekeeping, &housekeeping->sweep_timer, config->retention.max_age_ns,
		    on_sweep_time);
	if (!config->retention.max_age_ns)
		start_sweep(housekeeping);
}

/* A snapshot repeats samples, and a capture started for a quick look is not the fleet's business.
 */
void housekeeping_file_done(struct housekeeping *housekeeping, struct job *job, const char *name)
{
	bool rotates = capture_rotates(&job->options);

	if (!job->owner.privileged || handles_is_snapshot(&job->handles, name))
		return;
	if (housekeeping->push && (rotates || job->configured))
		push_submit(housekeeping->push, job->handles.output_dir, name);
	if (rotates)
		start_sweep(housekeeping);
}

struct housekeeping *housekeeping_new(struct manager *manager)
{
	struct housekeeping *housekeeping = xcalloc(1, sizeof(*housekeeping));

	housekeeping->manager = manager;
	return housekeeping;
}

void housekeeping_free(struct housekeeping *housekeeping)
{
	if (!housekeeping)
		return;
	if (housekeeping->push)
		push_free(housekeeping->push);
	sd_event_source_disable_unref(housekeeping->sweep_timer);
	sd_event_source_disable_unref(housekeeping->metrics_timer);
	/* A thread that is stuck on a disk may yet come back to it. */
	if (!housekeeping->retention.busy && !housekeeping->metrics.busy)
		free(housekeeping);
}
