/* Trace mode's BPF object, with only the parts that a capture needs, and its mapped tables. */
#pragma once

#include "modes/calls/frames.h"
#include "pipeline/mode_host.h"
#include "probes/prober.h"

#include "calls.skel.h"

struct mapped_array {
	void *items;
	size_t size;
};

struct call_program {
	struct calls_bpf *bpf;
	struct prober *prober;
	VEC(struct mapped_array) arrays;

	/* These point into those. */
	struct calls_bpf__bss *globals; /* the skeleton's are live only if it does the loading */
	struct frame_table frames;
	__u64 *tally_keys, *charges;
	struct call_tally *tallies;
};

/* Whether any probe can have a struct value_plan. */
bool call_program_has_plans(const struct capture_options *options);

/* Starts from a zeroed one. Only the programs that see threads end are attached. */
int call_program_load(struct call_program *program, const struct mode_host *host, bool has_presets,
		      struct error *error);

/* All probes must have been closed. */
void call_program_clear(struct call_program *program);
