/* Has the control thread call the modes' maintain() at a time between its ticks. */
#pragma once

#include "pipeline/mode_host.h"

struct wake_timer;

int wake_timer_new(const struct mode_host *host, struct wake_timer **out, struct error *error);
void wake_timer_free(struct wake_timer *timer);

/* In place of the time that was set before. */
void wake_timer_set(struct wake_timer *timer, uint64_t time_ns);
