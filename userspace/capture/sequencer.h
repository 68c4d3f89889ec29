/*
 * The thread that takes a capture's events in time order, has the modes decode them, and does what
 * is due at a given time in that order: ticks, flushes, rotations, snapshots and the end. It waits
 * for no file of a target's, and for no name. The functions here are for the control thread.
 */
#pragma once

#include "capture/files.h"
#include "capture/triggers.h"
#include "pipeline/control.h"

/* The process counters, which work as a mode does, and then each enum mode. */
#define MODE_SLOTS (1 + MODE_COUNT)

#define TICK_NS (100 * NS_PER_MS)
#define SPARSE_TICK_NS NS_PER_SEC /* of slow sampling */

struct loaded_mode {
	const struct mode_ops *ops; /* NULL in a slot that is not in use */
	void *state;
	bool is_attached; /* the control thread's */
};

#define foreach_mode(mode, slots)                                                            \
	for (struct loaded_mode * (mode) = (slots); (mode) < (slots) + MODE_SLOTS; (mode)++) \
		if ((mode)->ops)

struct sequencer {
	/* These are set up before the thread starts, and are its own until it ends. */
	struct capture *capture;
	const struct mode_host *host;
	struct loaded_mode *modes;
	struct files files;
	struct triggers triggers;
	uint64_t tick_ns;

	pthread_t thread;
	bool is_started;
	int wakeup;
	_Atomic uint64_t last_rotation_ns; /* none that is due after this takes place */
	_Atomic uint64_t end_ns; /* of the recording; only an event takes the time past it */
	_Atomic bool is_abandoned, has_ended;
	_Atomic unsigned int notice_count;
	int result; /* with `failure`, once it has ended */
	struct error failure;

	uint64_t time_ns; /* all before this has been decoded */
	uint64_t next_tick_ns, congested_since_ns, published_bytes;
	bool is_paused, is_finishing;
};

int sequencer_start(struct sequencer *sequencer, struct error *error);

/* Waits for the thread, which gives up unless it has ended. */
void sequencer_join(struct sequencer *sequencer);

/* For any thread: tells the user, and leaves a notice in the trace: see struct trace_notice. */
void sequencer_warn(struct sequencer *sequencer, const char *text, const char *object);

/* For the pipeline. */
void sequencer_decode(struct sequencer *sequencer, const struct event_header *event, size_t size);

/* These take effect once all events up to now have been decoded. */

/* Takes the action, and answers it. */
void sequencer_act(struct sequencer *sequencer, struct action *action);

/* Completes the last file, and ends the thread. */
void sequencer_finish(struct sequencer *sequencer);
