/* Writes the exact record of a wait, with who ended it and from where. For the sequencer. */
#pragma once

#include "base/idmap.h"
#include "bpf/abi/events_wall.h"
#include "modes/mode.h"

/* A zeroed one is empty. */
struct edges {
	struct idmap waker_stacks; /* by the tid that was woken, until its wait is reported */
};

/* For a WALL_WAKING event. */
void edges_note_waker(struct edges *edges, const struct mode_host *host,
		      const struct event_wait *event, size_t size);

/* The trace's id of the target that ended the wait, or 0. */
uint32_t edges_waker(const struct mode_host *host, const struct event_wait *report);

/* The wait up to `end_ns`. `stack` may be 0. */
void edges_write(struct edges *edges, const struct mode_host *host, const struct event_wait *report,
		 uint32_t stack, uint64_t end_ns, enum trace_keep keep);

/* Forgets the wakers from long before `time_ns`, whose waits got no record. */
void edges_expire(struct edges *edges, uint64_t time_ns);
void edges_clear(struct edges *edges);
