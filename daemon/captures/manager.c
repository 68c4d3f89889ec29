#include "daemon/captures/manager.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "capture/standby.h"
#include "daemon/captures/access.h"
#include "daemon/captures/housekeeping.h"
#include "daemon/log.h"
#include "objects/store.h"

#include <systemd/sd-daemon.h>

#define RETRY_AFTER_MIN_US 1000000
#define RETRY_AFTER_MAX_US 30000000

int manager_find(const struct manager *manager, const struct peer *peer, const char *name,
		 struct capture_job **out, struct error *error)
{
	struct capture_job *found = jobs_find_own(&manager->jobs, peer, name);
	bool among_others = !found;

	for (size_t i = 0; among_others && i < manager->jobs.count; i++) {
		struct capture_job *job = manager->jobs.items[i];

		if (!access_may_see(peer, &job->owner) ||
		    (!streq(job->id, name) && !streq(job->name, name)))
			continue;
		if (found && !streq(found->id, job->id))
			return error_set(error, ENOTUNIQ,
					 "several users have a capture of that name; say %s or %s",
					 found->id, job->id);
		found = job;
	}
	if (!found)
		return error_set(error, ENOENT, "no capture is named '%.80s'; see 'tracectl list'",
				 name);
	*out = found;
	return 0;
}

/* The list changes only there, so that nobody who walks it or stops a job need take care. */
static void tidy_soon(struct manager *manager)
{
	sd_event_source_set_enabled(manager->tidying, SD_EVENT_ONESHOT);
}

void manager_add(struct manager *manager, struct capture_job *job)
{
	vec_push(&manager->jobs, job);
	tidy_soon(manager);
}

/* Those of the configuration come back after a restart, and those in the old folder are lost. */
static bool restart_would_end_captures(const struct manager *manager)
{
	vec_foreach(job, &manager->jobs)
		if (job_is_live(*job) && !(*job)->configured && (*job)->options.output)
			return true;
	return false;
}

/* They would go on in the old folder, where nobody looks for their files or deletes them. */
static void move_configured(struct manager *manager)
{
	vec_foreach(each, &manager->jobs) {
		struct capture_job *job = *each;
		const char *rest =
			job->capture ? text_after(job->output, manager->state.path) : NULL;

		if (job->configured && rest && *rest == '/' && !job->stopped) {
			job->configured = false;
			job_stop(job, (struct job_waiter){ 0 });
		}
	}
}

int manager_check_state(struct manager *manager, struct error *error)
{
	int r;

	if (manager->leaving || !state_folder_is_stale(&manager->state))
		return 0;
	r = state_folder_reopen(&manager->state, error);
	if (r == 0) {
		log_warning("the state folder %s was deleted or replaced; using the new one",
			    manager->state.path);
		housekeeping_restart_push(manager->housekeeping);
		move_configured(manager);
		return 0;
	}
	/* In systemd's sandbox the folder is a mount, which only a new start can make again. */
	if (r != -EROFS || !getenv("STATE_DIRECTORY"))
		return r;
	if (restart_would_end_captures(manager))
		return error_set(
			error, r,
			"the state folder %s was deleted or replaced; name a file with -o, "
			"or run 'systemctl restart tracectld', which ends all captures",
			manager->state.path);
	manager->wants_restart = true;
	manager_leave(manager);
	return error_set(error, ESHUTDOWN,
			 "the state folder %s was deleted or replaced, so the daemon restarts; try "
			 "again",
			 manager->state.path);
}

static bool is_as_configured(const struct manager *manager, const struct capture_job *job)
{
	const struct configured_capture *wanted = config_find_capture(&manager->config, job->name);

	return job->configured && wanted && settings_equal(&wanted->settings, &job->settings);
}

/* A failed capture that does not rotate is left alone: a new one would push its file aside. */
static bool comes_back(const struct manager *manager, const struct capture_job *job)
{
	if (job->stopped)
		return false;
	if (job->status.target_ended && job->options.target_name)
		return true;
	return job->status.state == CAPTURE_FAILED && capture_rotates(&job->options) &&
	       manager->retry_due;
}

static char *configured_output(const struct manager *manager, const struct capture_job *job)
{
	const char *output = job->options.output;

	if (!output)
		return xasprintf("%s/%s.trace", manager->state.path, job->name);
	return output[0] == '/' ? xstrdup(output) : xasprintf("%s/%s", manager->state.path, output);
}

/* `before` is the ended job that it takes over from, or NULL. */
static void start_configured(struct manager *manager, const struct peer *self,
			     const struct configured_capture *wanted,
			     const struct capture_job *before)
{
	struct log_fields fields = { "start", wanted->name, NULL };
	CLEANUP(job_freep) struct capture_job *job = NULL;
	AUTO_FREE char *output = NULL;
	struct error error;
	int r;

	/* One that needs the folder then fails by itself, and is tried again. */
	if (manager_check_state(manager, &error) < 0)
		log_error("%s", error.text);
	if (manager->leaving)
		return;
	r = job_new(manager->loop, &manager->hooks, self, &wanted->settings, &job, &error);
	if (r == 0) {
		job_set_name(job, wanted->name);
		vec_foreach(warning, &wanted->warnings)
			job_keep_warning(job, *warning);
		output = configured_output(manager, job);
		if (before)
			job->snapshots = before->snapshots;
		r = job_run_configured(job, output, before ? TARGET_WAITER_INTERVAL_US : 0, &error);
	}
	if (r < 0) {
		fields.event = "refusal";
		log_line(LOG_ERR, &fields, "capture %s: %s", wanted->name, error.text);
		return;
	}
	log_line(LOG_INFO, &fields, "capture %s: started by the configuration: %s", job->id,
		 job->options_shown);
	vec_push(&manager->jobs, TAKE(job));
}

static void start_what_is_missing(struct manager *manager)
{
	struct peer self;

	peer_of_daemon(&self);
	vec_foreach(wanted, &manager->config.captures) {
		struct capture_job *job = jobs_find_own(&manager->jobs, &self, wanted->name);

		if (job && job_is_live(job))
			continue;
		if (!job || !is_as_configured(manager, job))
			start_configured(manager, &self, wanted, NULL);
		else if (comes_back(manager, job))
			start_configured(manager, &self, wanted, job);
	}
	manager->retry_due = false;
}

static bool is_forgettable(const struct manager *manager, size_t index)
{
	const struct capture_job *job = manager->jobs.items[index];
	size_t newer = 0;

	if (job_is_live(job))
		return false;
	if (!job->accepted && !job->configured)
		return true;
	for (size_t i = index + 1; i < manager->jobs.count; i++) {
		const struct capture_job *later = manager->jobs.items[i];

		if (!later->accepted && !later->configured)
			continue;
		if (streq(later->id, job->id))
			return true;
		newer += same_owner(&later->owner, &job->owner) && !job_is_live(later);
	}
	return newer >= MANAGER_MAX_ENDED && !is_as_configured(manager, job);
}

static int on_tidy(UNUSED sd_event_source *source, void *userdata)
{
	struct manager *manager = userdata;
	size_t kept = 0, live = 0;

	if (!manager->leaving)
		start_what_is_missing(manager);
	for (size_t i = 0; i < manager->jobs.count; i++) {
		struct capture_job *job = manager->jobs.items[i];

		live += job_is_live(job);
		if (is_forgettable(manager, i))
			job_free(job);
		else
			manager->jobs.items[kept++] = job;
	}
	manager->jobs.count = kept;
	/* Or what a capture freed would stay ours for as long as the daemon runs. */
	heap_trim();
	sd_notifyf(false, "STATUS=Captures: %zu", live);
	if (manager->leaving && !live) {
		housekeeping_leave(manager->housekeeping);
		sd_event_exit(manager->loop, 0);
	}
	return 0;
}

static int on_retry(UNUSED sd_event_source *source, UNUSED uint64_t now, void *userdata)
{
	struct manager *manager = userdata;

	manager->retry = sd_event_source_unref(manager->retry);
	manager->retry_due = true;
	tidy_soon(manager);
	return 0;
}

static void on_accepted(void *context, UNUSED struct capture_job *job)
{
	tidy_soon(context);
}

static void on_file_done(void *context, struct capture_job *job, const char *name)
{
	struct manager *manager = context;

	if (job->configured)
		manager_check_state(manager, NULL);
	housekeeping_file_done(manager->housekeeping, job, name);
}

/* Soon after a capture that had run well, and less and less often while they keep failing. */
static void retry_later(struct manager *manager, const struct capture_job *failed)
{
	if (failed->status.active_ns / NS_PER_US > RETRY_AFTER_MAX_US)
		manager->retry_after_us = 0;
	manager->retry_after_us =
		MIN(MAX(2 * manager->retry_after_us, RETRY_AFTER_MIN_US), RETRY_AFTER_MAX_US);
	sd_event_add_time_relative(manager->loop, &manager->retry, CLOCK_MONOTONIC,
				   manager->retry_after_us, 0, on_retry, manager);
}

static void on_ended(void *context, struct capture_job *job)
{
	struct manager *manager = context;

	if (job->configured && job->status.state == CAPTURE_FAILED &&
	    capture_rotates(&job->options) && !manager->retry)
		retry_later(manager, job);
	if (job->status.state == CAPTURE_FAILED)
		housekeeping_capture_failed(manager->housekeeping, job);
	tidy_soon(manager);
}

void manager_reconfigure(struct manager *manager, struct config *config)
{
	bool new_push = !config_section_equal(&manager->config, config, "push");

	config_clear(&manager->config);
	manager->config = *config;
	*config = (struct config){ 0 };
	object_store_set_budget(manager->hooks.store, manager->config.symbols_memory);
	manager->hooks.min_free = manager->config.retention.min_free;
	housekeeping_reconfigure(manager->housekeeping, new_push);
	vec_foreach(each, &manager->jobs) {
		struct capture_job *job = *each;

		if (job->configured && !is_as_configured(manager, job))
			job_stop(job, (struct job_waiter){ 0 });
		/* A reload is also how one that was stopped or has failed is started again. */
		if (job->stopped || job->status.state == CAPTURE_FAILED)
			job->configured = false;
	}
	tidy_soon(manager);
}

void manager_leave(struct manager *manager)
{
	manager->leaving = true;
	vec_foreach(job, &manager->jobs)
		job_stop(*job, (struct job_waiter){ 0 });
	tidy_soon(manager);
}

int manager_new(sd_event *loop, const char *state_path, struct config *config, struct manager **out,
		struct error *error)
{
	struct manager *manager = xmalloc(sizeof(*manager));
	int r;

	*manager = (struct manager){ .loop = loop,
				     .state.fd = -1,
				     .hooks = { on_accepted, on_file_done, on_ended, manager,
						object_store_new(config->symbols_memory),
						standby_new() } };
	r = sd_event_add_defer(loop, &manager->tidying, on_tidy, manager);
	if (r < 0)
		r = error_set(error, r, "cannot set up the loop: %m");
	else
		r = state_folder_open(&manager->state, state_path, error);
	if (r < 0) {
		manager_free(manager);
		return r;
	}
	/* Before any client's next request, which must see the list as its last one left it. */
	sd_event_source_set_priority(manager->tidying, SD_EVENT_PRIORITY_IMPORTANT);
	manager->housekeeping = housekeeping_new(
		(struct daemon_state){ loop, &manager->state, &manager->config, &manager->jobs });
	manager_reconfigure(manager, config);
	*out = manager;
	return 0;
}

void manager_free(struct manager *manager)
{
	if (!manager)
		return;
	vec_foreach(job, &manager->jobs)
		job_free(*job);
	vec_free(&manager->jobs);
	object_store_unref(manager->hooks.store);
	standby_free(manager->hooks.standby);
	housekeeping_free(manager->housekeeping);
	sd_event_source_disable_unref(manager->tidying);
	sd_event_source_disable_unref(manager->retry);
	config_clear(&manager->config);
	state_folder_close(&manager->state);
	free(manager);
}
