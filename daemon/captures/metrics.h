/*
 * The daemon's figures in Prometheus's text format, for `tracectl metrics`, the endpoint and the
 * textfile collector.
 */
#pragma once

#include "capture/capture.h"
#include "daemon/push/push.h"

struct metrics_capture {
	const char *name; /* no two alike */
	struct capture_status status;
};

struct metrics_daemon {
	bool stopped;	    /* these are its last figures */
	bool reload_failed; /* the last one */
};

/*
 * For the caller to free. `push` is NULL if none is configured. Adds this process's CPU and memory.
 */
char *metrics_text(const struct metrics_daemon *daemon, const struct metrics_capture *captures,
		   size_t count, const struct push_stats *push);

/* Replaces the file at once, readable by all, so that a collector never sees half of it. */
int metrics_write_file(const char *path, const char *text, struct error *error);
