/* A client's request for a capture: checking it, naming it and setting it running. */
#pragma once

#include "daemon/captures/manager.h"

/* All is borrowed. */
struct start_request {
	const struct peer *peer;
	const char *name; /* "": make one up */
	const setting_list *settings;
	const int *targets; /* a pidfd for each pid, or the one cgroup */
	size_t target_count;
	int folder; /* of --output; -1 without that */
};

/* `started` is called only if this succeeds. */
int admission_start(struct manager *manager, const struct start_request *request,
		    struct job_waiter started, struct error *error);

/* A single component of a path. */
int admission_check_file_name(const char *name, struct error *error);
