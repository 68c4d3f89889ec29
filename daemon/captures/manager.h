/* The daemon's captures, live and ended, and keeping them in step with the configuration. */
#pragma once

#include "daemon/captures/job.h"
#include "daemon/captures/state_folder.h"
#include "daemon/config/config.h"

#define MANAGER_MAX_LIVE 1024
#define MANAGER_MAX_ENDED 32 /* remembered for each user */

struct manager {
	sd_event *loop;
	struct state_folder state;
	struct config config;
	struct housekeeping *housekeeping;
	struct job_hooks hooks;
	job_list jobs;
	sd_event_source *tidying, *retry;
	uint64_t retry_after_us;
	bool retry_due; /* failed captures that rotate are to start again */
	bool leaving;
	bool wants_restart; /* it leaves for systemd to start the daemon again */
};

/* Makes the state folder if need be, and locks it. Takes what `config` holds. */
int manager_new(sd_event *loop, const char *state_path, struct config *config, struct manager **out,
		struct error *error);
void manager_free(struct manager *manager);

/* Takes what `config` holds. Captures whose sections are unchanged go on. */
void manager_reconfigure(struct manager *manager, struct config *config);

/* Stops every capture, and leaves the loop when the last has ended. */
void manager_leave(struct manager *manager);

/* Before the state folder is used: replaces one that was deleted or moved away. */
int manager_check_state(struct manager *manager, struct error *error);

/* Takes a job that has been set running. */
void manager_add(struct manager *manager, struct capture_job *job);

/* As jobs_find_own(). Root also finds another user's by "UID/NAME", or by a name that is unique. */
int manager_find(const struct manager *manager, const struct peer *peer, const char *name,
		 struct capture_job **out, struct error *error);
