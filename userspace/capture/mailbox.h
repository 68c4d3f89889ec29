/*
 * All that passes between a capture's thread and its owner. The functions here are for the former.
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
	int wakeup; /* of the capture's thread */
	int messages_fd;
	_Atomic bool stop_requested;

	pthread_mutex_t lock;
	struct capture_status status;
	VEC(struct capture_message) messages;
	VEC(struct action) actions;
};

/* For any thread. */
void mailbox_warn(struct capture *capture, const char *text);
void mailbox_file_done(struct capture *capture, const char *name);
void mailbox_answer(struct capture *capture, void *cookie, int result, const struct error *error);

/*
 * A state that has ended also refuses the actions that are waiting. `reason` is for CAPTURE_FAILED.
 */
void mailbox_set_state(struct capture *capture, enum capture_state state,
		       const struct error *reason);

/* All but the state and the reason. */
void mailbox_set_progress(struct capture *capture, const struct capture_status *progress);

/* The caller answers it, and releases it. */
bool mailbox_next_action(struct capture *capture, struct action *action);
void action_release(struct action *action);
