#include "capture/mailbox.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"

#include <fcntl.h>

/* Past this many unread messages, warnings are dropped. The trace still has them. */
#define MESSAGES_MAX 256

const char *capture_state_name(enum capture_state state)
{
	static const char *const names[] = {
		[CAPTURE_DELAYED] = "delayed",	   [CAPTURE_PRE_INIT] = "pre-init",
		[CAPTURE_INIT] = "init",	   [CAPTURE_ACTIVE] = "active",
		[CAPTURE_PAUSED] = "paused",	   [CAPTURE_FINALIZING] = "finalizing",
		[CAPTURE_FINALIZED] = "finalized", [CAPTURE_FAILED] = "failed",
	};

	return names[state];
}

/* Under the lock. */
static void post(struct capture *capture, struct capture_message message, const char *text)
{
	if (message.kind == CAPTURE_WARNING && capture->messages.count >= MESSAGES_MAX)
		return;
	snprintf(message.text.text, sizeof(message.text.text), "%s", text);
	message.state = capture->status.state;
	vec_push(&capture->messages, message);
	wakeup_signal(capture->messages_fd);
}

void mailbox_warn(struct capture *capture, const char *text)
{
	LOCK_SCOPE(&capture->lock);
	post(capture, (struct capture_message){ .kind = CAPTURE_WARNING }, text);
}

void mailbox_tell_of_file(struct capture *capture, enum capture_message_kind kind, const char *name)
{
	LOCK_SCOPE(&capture->lock);
	post(capture, (struct capture_message){ .kind = kind }, name);
}

void mailbox_answer(struct capture *capture, void *cookie, int result, const struct error *error)
{
	LOCK_SCOPE(&capture->lock);
	post(capture,
	     (struct capture_message){
		     .kind = CAPTURE_ACTION_DONE, .cookie = cookie, .result = result },
	     error ? error->text : "");
}

void action_release(struct action *action)
{
	closep(&action->dir);
	free(TAKE(action->name));
}

/* Under the lock. */
static void refuse(struct capture *capture, struct action *action, enum capture_state state)
{
	struct error error;

	error_format(&error, "the capture is %s; only one that is active or paused can do that",
		     capture_state_name(state));
	post(capture,
	     (struct capture_message){
		     .kind = CAPTURE_ACTION_DONE, .cookie = action->cookie, .result = -EBUSY },
	     error.text);
	action_release(action);
}

void mailbox_set_state(struct capture *capture, enum capture_state state,
		       const struct error *reason)
{
	LOCK_SCOPE(&capture->lock);

	if (capture_state_ended(state)) {
		vec_foreach(action, &capture->actions)
			refuse(capture, action, state);
		capture->actions.count = 0;
	}
	capture->status.state = state;
	if (state == CAPTURE_FAILED)
		capture->status.reason = *reason;
	post(capture, (struct capture_message){ .kind = CAPTURE_STATE_CHANGED },
	     capture->status.reason.text);
}

void mailbox_set_progress(struct capture *capture, const struct trace_counts *counts,
			  uint64_t bytes, uint32_t processes)
{
	LOCK_SCOPE(&capture->lock);

	capture->status.counts = *counts;
	capture->status.bytes = bytes;
	capture->status.processes = processes;
}

/* Under the lock. */
static uint64_t active_time(const struct capture *capture)
{
	return capture->status.active_ns +
	       (capture->active_since_ns ? clock_now() - capture->active_since_ns : 0);
}

void mailbox_set_active(struct capture *capture, bool active)
{
	LOCK_SCOPE(&capture->lock);

	capture->status.active_ns = active_time(capture);
	capture->active_since_ns = active ? clock_now() : 0;
}

void mailbox_set_target_ended(struct capture *capture)
{
	LOCK_SCOPE(&capture->lock);

	capture->status.target_ended = true;
}

bool mailbox_next_action(struct capture *capture, struct action *action)
{
	LOCK_SCOPE(&capture->lock);

	if (!capture->actions.count)
		return false;
	*action = capture->actions.items[0];
	vec_drop_first(&capture->actions, 1);
	return true;
}

/* The owner's side. */

int capture_fd(const struct capture *capture)
{
	return capture->messages_fd;
}

bool capture_next_message(struct capture *capture, struct capture_message *message)
{
	LOCK_SCOPE(&capture->lock);

	if (!capture->messages.count)
		return false;
	*message = capture->messages.items[0];
	vec_drop_first(&capture->messages, 1);
	if (!capture->messages.count)
		wakeup_clear(capture->messages_fd);
	return true;
}

void capture_get_status(struct capture *capture, struct capture_status *status)
{
	LOCK_SCOPE(&capture->lock);
	*status = capture->status;
	status->gaps = capture->gaps;
	status->active_ns = active_time(capture);
}

void capture_stop(struct capture *capture)
{
	capture->stop_requested = true;
	wakeup_signal(capture->wakeup);
}

void capture_act(struct capture *capture, enum capture_action kind, int dir, const char *name,
		 void *cookie)
{
	struct action action = { .kind = kind,
				 .dir = name ? fcntl(dir, F_DUPFD_CLOEXEC, 0) : -1,
				 .name = name ? xstrdup(name) : NULL,
				 .cookie = cookie };

	LOCK_SCOPE(&capture->lock);
	if (capture->status.state != CAPTURE_ACTIVE && capture->status.state != CAPTURE_PAUSED) {
		refuse(capture, &action, capture->status.state);
		return;
	}
	vec_push(&capture->actions, action);
	wakeup_signal(capture->wakeup);
}
