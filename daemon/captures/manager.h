/* The daemon's captures, live and ended, and keeping them in step with the configuration. */
#pragma once

#include "daemon/captures/job.h"
#include "daemon/config/config.h"

#define MANAGER_MAX_LIVE 1024
#define MANAGER_MAX_ENDED 32 /* remembered for each user */

struct manager {
	sd_event *loop;
	int state_dir;
	char *state_path; /* absolute */
	struct config config;
	struct housekeeping *housekeeping;
	struct job_hooks hooks;
	job_list jobs;
	sd_event_source *tidying, *retry;
	bool retry_due; /* failed captures that rotate are to start again */
	bool leaving;
};

/* Makes the state folder if need be, and locks it. Takes what `config` holds. */
int manager_new(sd_event *loop, const char *state_path, struct config *config, struct manager **out,
		struct error *error);
void manager_free(struct manager *manager);

/* Takes what `config` holds. Captures whose sections are unchanged go on. */
void manager_reconfigure(struct manager *manager, struct config *config);

/* Stops every capture, and leaves the loop when the last has ended. */
void manager_leave(struct manager *manager);

/* Takes a job that has been set running. */
void manager_add(struct manager *manager, struct capture_job *job);

/* As jobs_find_own(). Root also finds another user's by "UID/NAME", or by a name that is unique. */
int manager_find(const struct manager *manager, const struct peer *peer, const char *name,
		 struct capture_job **out, struct error *error);
