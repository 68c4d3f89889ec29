/*
 * The instructions of code that has no unwind rules, and what one pass over all of them tells:
 * where calls and jumps lead, and which functions seem not to return.
 */
#pragma once

#include "arch/x86/frame_state.h"
#include "base/idmap.h"
#include "binary/unwind/uncovered_code.h"

#define FLOW_MAX_NODES (2 << 20)

enum position_mark {
	MARK_CALLED = 1 << 0,
	MARK_JUMPED_TO = 1 << 1,
	MARK_JUMPED_TO_FROM_AFAR = 1 << 2, /* across the start of a function that is called */
	/* Set by infer_frames.c. */
	MARK_SETTLED = 1 << 3, /* the byte belongs to an instruction whose frame is known */
	MARK_STARTS_FUNCTION = 1 << 4,
	MARK_STARTS_PART = 1 << 5, /* a cold part, or a function that is only jumped to */
	MARK_RETURNS = 1 << 6,	   /* a called function that was seen to */
};

enum condition {
	CONDITION_OTHER,
	CONDITION_EQUAL,
	CONDITION_NOT_EQUAL,
};

struct flow_node {
	uint64_t callee; /* the address that is called, or that of the pointer to it; or 0 */
	uint32_t position;
	uint32_t target; /* of a direct jump or call, or NO_POSITION */
	struct frame_effect effect;
	uint8_t length, flow, condition;
	bool is_padding : 1;
	bool is_last : 1; /* in its gap */
	bool is_system_call : 1;
	bool calls_thunk : 1;  /* i386's get_pc_thunk, which counts as a plain instruction */
	bool knows_popped : 1; /* a call, whose callee's return was found */
	/* Set by infer_frames.c. */
	bool never_returns : 1;
	uint32_t trial;	   /* the one that reached it, or 0 */
	uint32_t function; /* the position at which that is entered */
	int32_t depth, body_depth;
	struct unwind_rule rule;
};

struct flow_graph {
	const struct uncovered_code *code;
	struct x86_decoder decoder;
	struct flow_node *nodes; /* they never move */
	size_t node_count, node_capacity;
	uint32_t *node_at; /* by position: an index plus 1 */
	uint8_t *marks;	   /* by position */
	struct idmap callees;
	uint8_t alignment; /* of the stack at a call */
};

/* False if there is no memory for it. */
bool flow_graph_build(struct flow_graph *graph, const struct uncovered_code *code);
void flow_graph_clear(struct flow_graph *graph);

/* Decodes it if need be. NULL if no instruction starts there, and for NO_POSITION. */
struct flow_node *flow_graph_node(struct flow_graph *graph, uint32_t position);
struct flow_node *flow_graph_next(struct flow_graph *graph, const struct flow_node *node);

/* The next that is not padding. */
struct flow_node *flow_graph_next_code(struct flow_graph *graph, const struct flow_node *node);

/* Whether the calls of this call's function are often followed by another function's code. */
bool flow_graph_doubts_return(const struct flow_graph *graph, const struct flow_node *call);

/* Whether it is a call of a function that returns, made without a frame, as only assembly does. */
static inline bool flow_calls_helper(const struct flow_graph *graph, const struct flow_node *node)
{
	return node->flow == FLOW_CALL && node->depth == UNWIND_CFA_AT_ENTRY &&
	       node->target != NO_POSITION && graph->marks[node->target] & MARK_RETURNS;
}

static inline bool flow_is_call(const struct flow_node *node)
{
	return node->flow == FLOW_CALL || node->flow == FLOW_CALL_INDIRECT;
}
