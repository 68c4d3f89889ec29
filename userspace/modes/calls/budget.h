/* The arithmetic of --max-overhead: when probes have cost too much, and which must go. */
#pragma once

#include "base/clock.h"
#include "base/vec.h"

#include <stdbool.h>

/* A burst may exceed the budget by this much, so that a program's start costs it no probes. */
#define BUDGET_GRACE_NS (50 * NS_PER_MS)

struct budget {
	double share;	/* of the time that the targets would take unprobed */
	double debt_ns; /* what has been spent beyond that */
};

/* What one function's probes cost in one period. */
struct expense {
	uint32_t function;
	bool removable;
	double cost_ns;
};

typedef VEC(struct expense) expense_list;

struct budget_verdict {
	size_t remove; /* this many from the start of the list */
	bool exceeded; /* even without those */
};

/* Books a period in which the targets took `taken_ns`, probes included. Reorders `expenses`. */
struct budget_verdict budget_book(struct budget *budget, expense_list *expenses, double taken_ns);
