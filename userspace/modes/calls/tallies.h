/* Moves the counts of unrecorded calls from the kernel to the trace. For the sequencer. */
#pragma once

#include "base/idmap.h"
#include "base/thread.h"
#include "bpf/abi/events_calls.h"
#include "modes/calls/value_log.h"

struct untallied {
	struct call_sum sum;
	uint64_t last_ns;
};

struct tallies {
	struct function_table *functions;
	struct value_log *values;
	__u64 *keys; /* both point into mapped BPF arrays */
	struct call_tally *kernel;
	/* For calls that found no room there: their keys and values, and a struct untallied each.
	 */
	struct intern overflow_keys;
	VEC(struct untallied) overflow;
	uint64_t retired_ns;	   /* when idle ones were last retired */
	pthread_mutex_t lock;	   /* for the next two */
	struct idmap begun, ended; /* tid to time, until decoding has come that far */
};

void tallies_clear(struct tallies *tallies);

/* Counts a call that came as a CALL_EVENT_UNTALLIED. Its values are taken from `held`. */
void tallies_add(struct tallies *tallies, const struct event_call *call, struct held_values *held);

/* For the control thread. The tallies of a thread that has ended are freed once written. */
void tallies_changed(struct tallies *tallies, const struct target_change *change);

/* Writes what has been counted since the last time. Events before `now_ns` have been decoded. */
void tallies_write(struct tallies *tallies, uint64_t now_ns);

/* The trace's flags for a call of the function that ended so. */
uint32_t call_end_flags(const struct traced_function *function, enum call_end end);
