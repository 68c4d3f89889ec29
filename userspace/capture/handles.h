/*
 * A capture's target and output folder, opened. Names are resolved by whoever gave them, with their
 * rights and in their namespaces; from then on only these descriptors count.
 */
#pragma once

#include "capture/capture.h"
#include "target/resolve.h"

/* Owns all that it holds. Start with HANDLES_EMPTY. */
struct capture_handles {
	VEC(struct target_pid) pids;
	int cgroup_fd;
	bool takes_replicas;
	int output_dir;
	char *output_dir_path; /* absolute */
	char *output_name;
};

#define HANDLES_EMPTY ((struct capture_handles){ .cgroup_fd = -1, .output_dir = -1 })

/*
 * -ENOENT or -ESRCH if the target is not there. A command is for the caller to add. `standing` is
 * NULL but for a configured capture.
 */
int handles_open_target(struct capture_handles *handles, const struct capture_options *options,
			struct standing_search *standing, struct error *error);

/* Opens the folder of the file `path`, and makes nothing. */
int handles_open_output(struct capture_handles *handles, const char *path, struct error *error);

/* The path of a file beside the output, for the caller to free. */
char *handles_path(const struct capture_handles *handles, const char *name);

/* Whether `name` is one of OUTPUT.1, OUTPUT.2 and so on. */
bool handles_is_snapshot(const struct capture_handles *handles, const char *name);

/* Sets the request's options, target and output, which borrow from the arguments. */
void handles_fill_request(const struct capture_handles *handles,
			  const struct capture_options *options, struct capture_request *request);

void handles_close(struct capture_handles *handles);
