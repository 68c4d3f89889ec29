/*
 * Closes probes on threads of its own. The kernel takes the probes out at once, and then waits for
 * grace periods. From Linux 6.13 those can last without end: one is held open by any call on the
 * host that has a return probe, for as long as its thread goes on meeting more of them.
 */
#pragma once

#include "probes/uprobe_event.h"

#include <stdint.h>

/* A link, or a tracefs event. */
struct piece {
	int link_fd;
	struct uprobe_event *event;
};

struct async_detach;

struct async_detach *async_detach_new(void);

/* Waits for all events to be closed, but not for ever for links: those are left to finish. */
void async_detach_free(struct async_detach *detach);

void async_detach_add(struct async_detach *detach, struct piece piece);

/* Whether most threads are taken. */
bool async_detach_backed_up(struct async_detach *detach);

/* Waits until all are closed, or after `patience_ns` until their probes are at least out. */
void async_detach_wait(struct async_detach *detach, uint64_t patience_ns);
