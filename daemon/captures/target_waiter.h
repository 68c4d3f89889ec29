/* Opens a configured capture's target and output, off the loop, and waits for an absent target. */
#pragma once

#include "capture/handles.h"
#include "options/settings.h"

#include <systemd/sd-event.h>

#define LOOKOUT_INTERVAL_US 1000000

/*
 * Called after each look, and may free the lookout. With -EAGAIN the target is absent and the
 * lookout goes on. With 0 the handles are there for the taking.
 */
typedef void lookout_callback(void *context, int result, struct capture_handles *handles,
			      const struct error *error);

struct lookout;

/* Copies its arguments. The first look is after `pause_us`. */
int lookout_new(sd_event *loop, const setting_list *settings, const char *output, uint64_t pause_us,
		lookout_callback *callback, void *context, struct lookout **out);

/* Never waits for a look that is under way. */
void lookout_free(struct lookout *lookout);
