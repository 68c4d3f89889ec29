/*
 * Wakes the control thread when the kernel rings the budget's alarm. That has a ring and a thread
 * of its own, since an event would wait behind all others just when a hot function is flooding the
 * rings.
 */
#pragma once

#include "pipeline/mode_host.h"

struct budget_alarm;

/* `ring_fd` is the BPF map, and is borrowed. */
int budget_alarm_start(const struct mode_host *host, int ring_fd, struct budget_alarm **out,
		       struct error *error);

/* NULL is allowed. */
void budget_alarm_stop(struct budget_alarm *alarm);
