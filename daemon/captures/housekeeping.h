/* When retention, pushes and metrics happen. With none configured, nothing here ever wakes. */
#pragma once

#include "daemon/captures/job.h"
#include "daemon/config/config.h"

/* All of it is borrowed, and read for as long as the housekeeping lives. */
struct daemon_state {
	sd_event *loop;
	int state_dir;
	const char *state_path;
	const struct config *config;
	const job_list *jobs;
};

struct housekeeping *housekeeping_new(struct daemon_state daemon);

/* After the loop has ended. */
void housekeeping_free(struct housekeeping *housekeeping);

void housekeeping_reconfigure(struct housekeeping *housekeeping, bool push_changed);
void housekeeping_file_done(struct housekeeping *housekeeping, struct capture_job *job,
			    const char *name);

/* What `peer` may see of them, for the caller to free. */
char *housekeeping_metrics(struct housekeeping *housekeeping, const struct peer *peer);
