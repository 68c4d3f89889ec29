/*
 * All that passes between a capture's threads and its owner. The functions here are for the former.
 */
#pragma once

#include "base/vec.h"
#include "capture/capture.h"

#include <pthread.h>

struct action {
	enum capture_action kind;
	int dir;
	char *name;
	void *cookie;
};

struct capture {
	struct capture_request request;
	pthread_t thread;
	int wakeup, sequencer_wakeup; /* the first is the control thread's */
	int messages_fd;
	_Atomic bool stop_requested;
	_Atomic uint64_t gaps;

	pthread_mutex_t lock;
	struct capture_status status;
	uint64_t active_since_ns; /* 0 unless attached; the status has the time before */
	VEC(struct capture_message) messages;
	VEC(struct action) actions;
};

/* For any thread. */
void mailbox_warn(struct capture *capture, const char *text);
void mailbox_tell_of_file(struct capture *capture, enum capture_message_kind kind,
			  const char *name);
void mailbox_answer(struct capture *capture, void *cookie, int result, const struct error *error);

/*
 * A state that has ended also refuses the actions that are waiting. `reason` is for CAPTURE_FAILED.
 */
void mailbox_set_state(struct capture *capture, enum capture_state state,
		       const struct error *reason);

void mailbox_set_progress(struct capture *capture, const struct trace_counts *counts,
			  uint64_t bytes, uint32_t processes);
void mailbox_set_active(struct capture *capture, bool active);
void mailbox_set_target_ended(struct capture *capture);

/* The caller answers it, and releases it. */
bool mailbox_next_action(struct capture *capture, struct action *action);
void action_release(struct action *action);
