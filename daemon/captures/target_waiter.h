/* Opens a configured capture's target and output, off the loop, and waits for an absent target. */
#pragma once

#include "capture/handles.h"
#include "options/settings.h"

#include <systemd/sd-event.h>

#define TARGET_WAITER_INTERVAL_US 1000000

/*
 * Called after each look, and may free the waiter. With -EAGAIN the target is absent and the
 * waiter goes on. With 0 the handles are there for the taking.
 */
typedef void target_waiter_callback(void *context, int result, struct capture_handles *handles,
				    const struct error *error);

struct target_waiter;

/* Copies its arguments. The first look is after `pause_us`. */
int target_waiter_new(sd_event *loop, const setting_list *settings, const char *output,
		      uint64_t pause_us, target_waiter_callback *callback, void *context,
		      struct target_waiter **out);

/* Never waits for a look that is under way. */
void target_waiter_free(struct target_waiter *waiter);
