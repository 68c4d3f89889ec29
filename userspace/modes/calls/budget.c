#include "modes/calls/budget.h"

#include "base/macros.h"

#include <math.h>

/* Costs are estimates, so they may seem to take all of the time and more. */
#define LEAST_USEFUL_SHARE 0.02
/* Cutting to just within the budget would call for another cut soon, and each costs time. */
#define AIM 0.7
/* When probes take nearly all the time, little is known of the rest. A later cut knows more. */
#define DEEPEST_CUT 20

/* From a hit that rings the alarm until a small set of probes has been replaced. */
#define REACTION_NS (6.0 * NS_PER_MS)
/* Replacing a probe is putting one in and taking one out. */
#define REPLACING_FACTOR 2
/*
 * The part of that work which falls on a target: it faults in the changed pages, has its TLB
 * flushed, and waits for the lock on its mappings.
 */
#define TARGET_FACTOR 0.5
/* Probes go when the credit is down to this many replacements, and come when it is up to that many.
 */
#define RESERVE 1.5
#define RESERVE_TO_WIDEN 3
#define LARGEST_RESERVE 0.8 /* of the most credit that there can be */
/* However much credit there is, a hot function must not hold a target up for longer. */
#define LONGEST_REPLACEMENT_NS (250.0 * NS_PER_MS)
/* Debt is paid off before any probe is added, but not that of hours of a function named exactly. */
#define DEEPEST_DEBT_NS (5.0 * NS_PER_SEC)
#define SHORTEST_ALARM_NS (1.0 * NS_PER_MS)

static int compare_expenses(const void *first, const void *second)
{
	const struct expense *a = first, *b = second;

	if (a->removable != b->removable)
		return COMPARE(b->removable, a->removable);
	if (a->cost_ns != b->cost_ns)
		return COMPARE(b->cost_ns, a->cost_ns);
	return COMPARE(a->function, b->function);
}

static double replacement_ns(const struct budget *budget, double probes)
{
	return REACTION_NS + probes * budget->probe_ns * REPLACING_FACTOR;
}

/* Returns the credit, which is negative in debt. */
static double settle(struct budget *budget, double balance_ns, double most_ns)
{
	double before = BUDGET_GRACE_NS - budget->used_ns, credit = before + balance_ns;

	budget->excess_ns += fmax(0, fmin(before, 0) - credit);
	credit = fmax(fmin(credit, most_ns), -DEEPEST_DEBT_NS);
	budget->used_ns = BUDGET_GRACE_NS - credit;
	return credit;
}

/* Sorts the expenses, and returns how many of them must go. `fixed` is the part that cannot. */
static size_t choose_cut(expense_list *expenses, double cost, double fixed, double allowed)
{
	/* Where the rest alone is too much, cheap functions stay: removing them would not help. */
	double aim = fixed > allowed ? fixed + allowed * AIM : fmax(fixed, allowed * AIM);
	size_t count = 0;

	aim = fmax(aim, cost / DEEPEST_CUT);
	vec_sort(expenses, compare_expenses);
	vec_foreach(expense, expenses) {
		if (cost <= aim || !expense->removable)
			break;
		cost -= expense->cost_ns;
		count++;
	}
	return count;
}

static size_t room_for(const struct budget *budget, double credit, double probes)
{
	double replacing = replacement_ns(budget, probes),
	       each = budget->probe_ns * REPLACING_FACTOR;
	double affordable = (credit - RESERVE_TO_WIDEN * replacing) / (RESERVE_TO_WIDEN * each);

	return (size_t)fmax(0, fmin(affordable, (LONGEST_REPLACEMENT_NS - replacing) / each));
}

struct budget_verdict budget_book(struct budget *budget, struct budget_period *period)
{
	struct budget_verdict verdict = { 0 };
	double probes = (double)period->probes, replacing = replacement_ns(budget, probes);
	double most = fmax(BUDGET_GRACE_NS,
			   RESERVE_TO_WIDEN * fmin(2 * replacing, LONGEST_REPLACEMENT_NS));
	double reserve = fmin(RESERVE * replacing, LARGEST_RESERVE * most);
	double placing = (double)period->placed * budget->probe_ns * TARGET_FACTOR;
	double hits = 0, fixed = 0, cost, useful, allowed, credit;

	vec_foreach(expense, &period->expenses) {
		hits += expense->cost_ns;
		fixed += expense->removable ? 0 : expense->cost_ns;
	}
	cost = hits + period->other_ns + placing +
	       (double)period->replaced * budget->probe_ns * REPLACING_FACTOR * TARGET_FACTOR;
	useful = fmax(period->taken_ns - cost, period->taken_ns * LEAST_USEFUL_SHARE);
	allowed = useful * budget->share;
	budget->cost_ns += cost;
	budget->work_ns += useful;
	credit = settle(budget, allowed - cost, most);

	if (credit < reserve && hits > allowed)
		verdict.remove = choose_cut(&period->expenses, hits, fixed, allowed);
	verdict.exceeded = credit < 0 && fixed > allowed;
	verdict.narrow = verdict.remove ? credit < replacing : credit < 0 && placing > allowed;
	verdict.room = room_for(budget, credit, probes);
	/* At half, so that the period in which the reserve is reached shows the rate of late. */
	verdict.alarm_ns = fmax((credit - reserve) / 2, SHORTEST_ALARM_NS);
	return verdict;
}
