/* Moves the counts of unrecorded calls from the kernel to the trace. For the sequencer. */
#pragma once

#include "base/idmap.h"
#include "base/thread.h"
#include "bpf/abi/events_calls.h"
#include "modes/calls/functions.h"

struct tallies {
	struct function_table *functions;
	__u64 *keys; /* both point into mapped BPF arrays */
	struct call_tally *kernel;
	struct idmap overflow;	   /* key to struct untallied, for calls that found no room there */
	pthread_mutex_t lock;	   /* for the next two */
	struct idmap begun, ended; /* tid to time, until decoding has come that far */
};

void tallies_clear(struct tallies *tallies);

/* Counts a call that came as a CALL_EVENT_UNTALLIED. */
void tallies_add(struct tallies *tallies, const struct event_call *call);

/* For the control thread. The tallies of a thread that has ended are freed once written. */
void tallies_changed(struct tallies *tallies, const struct target_change *change);

/* Writes what has been counted since the last time. Events before `now_ns` have been decoded. */
void tallies_write(struct tallies *tallies, uint64_t now_ns);

/* The trace's flags for an enum call_end. */
uint32_t call_end_flags(enum call_end end);
