/* When retention, pushes and metrics happen. With none configured, nothing here ever wakes. */
#pragma once

#include "daemon/captures/manager.h"

struct housekeeping;

/* Reads the manager's configuration and jobs for as long as it lives. */
struct housekeeping *housekeeping_new(struct manager *manager);

/* After the loop has ended. */
void housekeeping_free(struct housekeeping *housekeeping);

void housekeeping_reconfigure(struct housekeeping *housekeeping, bool push_changed);
void housekeeping_file_done(struct housekeeping *housekeeping, struct capture_job *job,
			    const char *name);

/* What `peer` may see of them, for the caller to free. */
char *housekeeping_metrics(struct housekeeping *housekeeping, const struct peer *peer);
