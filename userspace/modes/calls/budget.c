#include "modes/calls/budget.h"

#include "base/macros.h"

#include <math.h>

/* Costs are estimates, so they may seem to take all of the time and more. */
#define LEAST_USEFUL_SHARE 0.02
/* Cutting to just within the budget would call for another cut soon, and each costs time. */
#define AIM 0.7
/* When probes take nearly all the time, little is known of the rest. A later cut knows more. */
#define DEEPEST_CUT 20

static int compare_expenses(const void *first, const void *second)
{
	const struct expense *a = first, *b = second;

	if (a->removable != b->removable)
		return COMPARE(b->removable, a->removable);
	if (a->cost_ns != b->cost_ns)
		return COMPARE(b->cost_ns, a->cost_ns);
	return COMPARE(a->function, b->function);
}

struct budget_verdict budget_book(struct budget *budget, expense_list *expenses, double taken_ns)
{
	struct budget_verdict verdict = { 0 };
	double cost = 0, fixed = 0, useful, allowed;

	vec_foreach(expense, expenses) {
		cost += expense->cost_ns;
		fixed += expense->removable ? 0 : expense->cost_ns;
	}
	useful = fmax(taken_ns - cost, taken_ns * LEAST_USEFUL_SHARE);
	allowed = useful * budget->share;

	budget->debt_ns = fmax(0, budget->debt_ns + cost - allowed);
	if (budget->debt_ns <= BUDGET_GRACE_NS)
		return verdict;

	/* Where the rest alone is too much, cheap functions stay: removing them would not help. */
	verdict.exceeded = fixed > allowed;
	allowed = verdict.exceeded ? fixed + allowed * AIM : fmax(fixed, allowed * AIM);
	allowed = fmax(allowed, cost / DEEPEST_CUT);
	vec_sort(expenses, compare_expenses);
	vec_foreach(expense, expenses) {
		if (cost <= allowed || !expense->removable)
			break;
		cost -= expense->cost_ns;
		verdict.remove++;
	}
	budget->debt_ns = BUDGET_GRACE_NS * AIM;
	return verdict;
}
