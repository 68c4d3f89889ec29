/* What pipeline.c, sequencing.c and look_ups.c share. Nothing else includes it. */
#pragma once

#include "pipeline/control.h"
#include "pipeline/drainers.h"
#include "pipeline/merge.h"
#include "pipeline/process_history.h"
#include "pipeline/ring_growth.h"
#include "pipeline/workers.h"
#include "stacks/stacks.h"

#define NEVER UINT64_MAX

struct post {
	uint64_t time_ns;
	void (*run)(void *context);
	void *context;
};

/* What other threads have handed to the sequencer, each in time order. */
struct inputs {
	change_list changes;
	VEC(struct post) posts;
};

struct pipeline {
	struct pipeline_config config;
	struct core_object core;
	struct file_cache *files;
	struct watcher *watcher;
	struct drainers *drainers;
	struct ring_growth *ring_growth;
	struct workers *workers;
	_Atomic uint32_t process_count;
	_Atomic uint64_t processes_seen; /* also those that the kernel did not report */
	_Atomic uint64_t loads_ended;
	_Atomic size_t backlog;

	pthread_mutex_t lock;
	struct inputs incoming;
	uint64_t first_hurry_ns, last_hurry_ns; /* since the last collection; NEVER and 0 if none */

	/* The sequencer's own. */
	struct merge *merge;
	struct inputs inputs;
	size_t changes_applied, posts_run;
	uint64_t collected_ns, ready_ns, decoded_ns;
	struct process_history history;
	struct stacks stacks;
	bool seen_exec;
	bool targets_ran;	   /* since the last collection */
	uint32_t current_tid;	   /* of the event that is being decoded */
	struct ring_losses losses; /* written down so far */
	bool told_of_refusal;
};

/* Moves what is incoming to the sequencer's own lists, and drops from those what it has used. */
void pipeline_take_inputs(struct pipeline *pipeline);
