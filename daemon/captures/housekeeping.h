/* When retention, pushes and metrics happen. With none configured, nothing here ever wakes. */
#pragma once

#include "daemon/captures/job.h"
#include "daemon/captures/state_folder.h"
#include "daemon/config/config.h"

/* All of it is borrowed, and read for as long as the housekeeping lives. */
struct daemon_state {
	sd_event *loop;
	const struct state_folder *state;
	const struct config *config;
	const job_list *jobs;
};

struct housekeeping *housekeeping_new(struct daemon_state daemon);

/* After the loop has ended. */
void housekeeping_free(struct housekeeping *housekeeping);

void housekeeping_reconfigure(struct housekeeping *housekeeping, bool push_changed);
void housekeeping_reload_failed(struct housekeeping *housekeeping);

/* For a state folder that has been replaced, with the spool in it. */
void housekeeping_restart_push(struct housekeeping *housekeeping);

/* Once every capture has ended, and before the loop does. */
void housekeeping_leave(struct housekeeping *housekeeping);

void housekeeping_capture_failed(struct housekeeping *housekeeping, const struct capture_job *job);
void housekeeping_file_done(struct housekeeping *housekeeping, struct capture_job *job,
			    const char *name);

/* What `peer` may see of them, for the caller to free. */
char *housekeeping_metrics(struct housekeeping *housekeeping, const struct peer *peer);
