/*
 * What a capture offers its modes, and the ways to hand work from one of its threads to another.
 * modes/mode.h says which operation runs on which thread.
 */
#pragma once

#include "base/error.h"
#include "options/capture_options.h"
#include "pipeline/pipeline.h"
#include "target/spec.h"
#include "trace/writer.h"

/* Outlives the mode. */
struct mode_host {
	const struct capture_options *options;
	const struct target_spec *target;
	struct pipeline *pipeline;
	const struct notifier *notifier; /* any thread: tells the user, and leaves a notice */

	void **preloaded; /* by mode, and only within create() */

	_Atomic uint64_t *gaps;	 /* any thread: counts them, for the status */
	_Atomic bool is_closing; /* any thread: offloaded work may as well give up */

	/* For the sequencer only. */
	struct trace_writer *writer;
	/* Asks for a triggered snapshot, which will hold the event that is being decoded. */
	void (*trigger)(void *context, const char *cause);
	void *context;

	int wakeup; /* the control thread's */
	_Atomic bool *wakes_at_change;
	struct offloads *offloads;
};

/*
 * For any thread. Has the sequencer call `run` after the events from before this moment and before
 * all later ones. It is always called, at the latest just before the modes are destroyed.
 */
void mode_post(const struct mode_host *host, void (*run)(void *context), void *context);

/*
 * For the control thread. Runs `work` on a background thread, where it may wait for files, and then
 * `done` on the control thread. Both always run before the modes are destroyed. Once the capture
 * is closing, every wait for a part of a file fails at once.
 */
void mode_offload(const struct mode_host *host, void (*work)(void *context),
		  void (*done)(void *context), void *context);

/* For any thread. Has the control thread call the modes' maintain() soon. */
void mode_wake(const struct mode_host *host);

/* For any thread. Likewise, but only at the next change of a target. */
void mode_wake_at_change(const struct mode_host *host);

/* The rest is for the capture. `wakeup` is its control thread's, and is borrowed. */
struct offloads *offloads_new(int wakeup);

/* Calls `done` for the work that has returned. */
void offloads_complete(struct offloads *offloads);

/* First waits for all work, and completes it. */
void offloads_free(struct offloads *offloads);
