/*
 * Sends the samples of finished traces to Grafana Pyroscope or to a receiver of OTLP. A trace is
 * first turned into profiles in a spool on disk, which is bounded and outlives the daemon; those
 * are then sent, oldest first. All of that runs on threads of the module's own, which sleep when
 * there is nothing to do.
 */
#pragma once

#include "base/error.h"
#include "daemon/push/settings.h"

#define PUSH_SPOOL_SIZE_DEFAULT (UINT64_C(64) << 20)
#define PUSH_MAX_WAITING 128 /* traces to convert; each holds a descriptor */

/* Counts are of profiles, or parts of one, since push_new(). */
struct push_stats {
	uint64_t sent, sent_bytes;
	uint64_t retried;  /* attempts that failed and will be made again */
	uint64_t rejected; /* by the server, for good */
	uint64_t dropped;  /* from a full spool, damaged there, or never converted */
	uint64_t spooled, spooled_bytes;
	uint64_t last_success_wall_ns; /* 0: none yet */
};

struct push;

/* For --check-config. Opens no file and no connection. */
int push_settings_check(const struct push_settings *settings, struct error *error);

/*
 * Copies the settings, keeps the spool in the folder "spool" of `state_dir`, and starts on what an
 * earlier run left there. `notifier` is called from other threads. To change the settings, free
 * this and make another.
 */
int push_new(const struct push_settings *settings, int state_dir, const struct notifier *notifier,
	     struct push **out, struct error *error);

/* Spools the traces that were submitted, and breaks off the request that is under way. */
void push_free(struct push *push);

/*
 * Opens the complete trace `name` in `dir` at once, with our own rights, so it may be deleted
 * afterwards. Labels come from the trace. One without samples sends nothing.
 */
void push_submit(struct push *push, int dir, const char *name);

struct push_stats push_get_stats(struct push *push);
