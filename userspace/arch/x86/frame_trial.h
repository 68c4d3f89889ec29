/*
 * A trial supposes a frame at one instruction and follows every path from there, giving each
 * instruction its rule. It fails if the code contradicts that, and can be undone in any case.
 */
#pragma once

#include "arch/x86/flow_graph.h"

struct trial_path {
	struct flow_node *node;
	struct flow_node *last_call; /* on the way here, of those made with an aligned stack */
	uint32_t function;	     /* where the one that it is in is entered */
	uint32_t tail_call;	     /* where it may have entered another, or NO_POSITION */
	struct frame_state state;
	struct unwind_rule rule; /* of `state`, unless that has changed */
};

/* What the paths have shown, besides that they agree. */
struct trial_evidence {
	bool returns;	 /* with the stack as on entry */
	bool joins;	 /* code whose frame was known, and with that frame */
	bool tail_calls; /* a function, with the stack as on entry */
	bool realigns;	 /* the stack as gcc does, having kept a pointer to just the CFA */
	bool jumps_indirectly;
	bool jumps_in_frame; /* indirectly and with a frame up, so through a table */
	bool aligned_call, misaligned_call;
	bool breaks_convention;
};

/* Serves for one trial after another. Set `graph` and `budget`, and zero the rest. */
struct frame_trial {
	struct flow_graph *graph;
	int64_t budget; /* instructions left to visit, for all trials together */
	uint32_t number;
	uint32_t function; /* for the caller to set: where the function on trial is entered */
	struct trial_evidence evidence;
	struct idmap popping; /* the callees that earlier trials have found to pop a word */
	bool supposes_pops, has_supposed_pops;
	int32_t excess; /* by how much the path that failed was too deep, if that is known */
	const struct flow_node
		*contradicted; /* an instruction that was settled with another frame */
	VEC(struct trial_path) paths, after_calls;
	VEC(uint32_t) reached, parts, functions; /* positions */
};

/* On failure it is undone already. Otherwise keep or undo it before the next. */
bool frame_trial_run(struct frame_trial *trial, struct flow_node *start,
		     const struct frame_state *state);
void frame_trial_keep(struct frame_trial *trial);
void frame_trial_undo(struct frame_trial *trial);

void frame_trial_clear(struct frame_trial *trial);
