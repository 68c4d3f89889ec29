/* Reading the kernel's table of open calls, which goes on changing meanwhile. */
#pragma once

#include "base/vec.h"
#include "bpf/abi/events_calls.h"

#include <stdbool.h>
#include <stdint.h>

/* These point into mapped BPF arrays. */
struct frame_table {
	struct call_frame *frames;
	struct call_arguments *arguments; /* NULL if none are taken */
	struct call_values *blocks;	  /* likewise */
};

struct open_call {
	struct call_frame frame;
	struct call_arguments arguments;
	uint32_t slot;
	uint64_t later_ns; /* its whole duration, if it is known to have ended since */
};

typedef VEC(struct open_call) open_call_list;

/* Appends those that began before `before_ns`. */
void frame_table_list(const struct frame_table *table, uint64_t before_ns, open_call_list *calls);

/* Says that the call's exit may go unseen, so that it is not taken for one that was unwound. */
void frame_table_unwatch(struct frame_table *table, const struct open_call *call);

/* For a call whose function has lost all its probes. It stays untimed even if they come back. */
void frame_table_lapse(struct frame_table *table, const struct open_call *call);

/* Lets standby probes end the call. */
void frame_table_stand_by(struct frame_table *table, const struct open_call *call);

/* Only while the BPF program is off. */
void frame_table_clear(struct frame_table *table);

/*
 * Orders calls that were open at `now_ns` as a trace has them, each before its caller, and drops
 * repeats. Afterwards each one's `callees_ns` includes its open callee.
 */
void open_calls_settle(open_call_list *calls, uint64_t now_ns);
