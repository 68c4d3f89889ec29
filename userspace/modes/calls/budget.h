/*
 * The arithmetic of --max-overhead. The targets earn credit as they work, and probes spend it.
 *
 * A probe goes on costing until it is out, and taking one out means replacing its whole set, which
 * takes longer the more probes there are. So the budget acts while it still has the credit to pay
 * for that wait, and allows only as many probes as it could afford to wait for.
 */
#pragma once

#include "base/clock.h"
#include "base/vec.h"

#include <stdbool.h>

/* The credit that a capture starts with, so that a program's start costs it no probes. */
#define BUDGET_GRACE_NS (50 * NS_PER_MS)

struct budget {
	double share;	 /* of the time that the targets would take unprobed */
	double probe_ns; /* what it takes to put one probe into one process */
	double used_ns;	 /* of the grace; below 0, credit has been saved up beyond that */
	/* Since the start, as in a note of TRACE_PROBE_OVERHEAD. */
	double cost_ns, work_ns, excess_ns;
};

/* What one function's probes cost in one period. */
struct expense {
	uint32_t function;
	bool removable;
	double cost_ns;
	uint64_t calls;
};

typedef VEC(struct expense) expense_list;

/* Probes are counted once for each process that has them. */
struct budget_period {
	double taken_ns; /* by the targets, probes included */
	expense_list expenses;
	double other_ns; /* the cost of hits that no removal would have saved */
	size_t placed;	 /* probes that the targets put in themselves, by mapping their files */
	size_t replaced; /* that were put in or replaced while they ran */
	size_t probes;	 /* that are in at its end */
};

struct budget_verdict {
	size_t remove; /* this many from the start of the expenses */
	bool exceeded; /* even without those */
	bool narrow;   /* there are more probes than the credit can answer for */
	size_t room;   /* for this many more */
	/* How much more may be spent until the budget must be looked at again. */
	double alarm_ns;
};

/* Reorders the period's expenses. */
struct budget_verdict budget_book(struct budget *budget, struct budget_period *period);
