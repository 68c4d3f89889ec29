/* Turns the events of rocm.bpf.c into records, process by process. The sequencer's. */
#pragma once

#include "base/idmap.h"
#include "modes/gpu/rocm/kfd.h"
#include "pipeline/target_reader.h"

/* Set the first part, and leave the rest zero. */
struct launches {
	struct reader reader;
	struct kfd *kfd;
	int processes_table, signals_table;
	_Atomic bool awaits_stamps; /* for any thread */

	struct idmap processes; /* by instance */
};

/* The probes of that process, or with 0 of all, began to go at that time. */
void launches_unwatch(struct launches *launches, pid_t pid, uint64_t time_ns);

void launches_decode(struct launches *launches, const struct event_header *event, size_t size);
void launches_tick(struct launches *launches, uint64_t decoded_ns);

/* For a snapshot or a rotation: waits a moment for the names and stamps of all so far. */
void launches_hurry(struct launches *launches, uint64_t decoded_ns);

/* Once the probes are out: waits for the last names and stamps. */
void launches_settle(struct launches *launches);

void launches_clear(struct launches *launches);
