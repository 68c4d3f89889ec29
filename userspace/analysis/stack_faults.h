/* Which file is to blame for most of the stacks that are partial, or whose code has no name. */
#pragma once

#include "analysis/frame_filter.h"
#include "base/idmap.h"
#include "trace/reader.h"

/* A zeroed one is empty. */
struct stack_tally {
	struct idmap by_stack; /* events */
};

enum stack_fault_kind {
	FAULT_PARTIAL, /* blames the outermost frame, where the walk ended */
	FAULT_UNNAMED, /* blames the innermost frame outside the kernel */
};

struct stack_fault {
	uint64_t all, faulty;
	/* The commonest cause. */
	uint64_t blamed;
	const struct trace_object *object; /* its path is "" for a stack without such a frame */
	enum trace_partial reason;
};

/* Names are judged in the frames that the filter shows. */
struct stack_fault stack_fault_find(const struct stack_tally *tally, struct frame_filter *filter,
				    enum stack_fault_kind kind);
