/* A trace's notices of what the stacks through some file lack, such as an interpreter's frames. */
#pragma once

#include "analysis/stack_faults.h"
#include "base/intern.h"

#define STACK_NOTICES_MAX 1000

struct stack_notice {
	char *text;
	uint64_t stacks; /* that pass through its file */
};

/* A zeroed one is empty. */
struct stack_notices {
	VEC(struct stack_notice) list; /* by the id of the path, minus one */
	struct intern paths;
};

/* Keeps the first of each file. */
void stack_notices_add(struct stack_notices *notices, const struct trace_notice *notice);

/* Sets each one's `stacks`, in one pass. */
void stack_notices_count(struct stack_notices *notices, const struct stack_tally *tally,
			 const struct trace_reader *reader);

void stack_notices_clear(struct stack_notices *notices);
