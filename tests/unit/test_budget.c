/* The arithmetic of --max-overhead. */
#include "modes/calls/budget.h"
#include "tests/unit/unit.h"

#define MS ((double)NS_PER_MS)
#define PROBE_NS 5000

/* 100 ms in which functions 1, 2 and 3 cost this many; the last is named exactly. */
struct period {
	double first, second, exact;
	size_t probes, placed, replaced;
};

static struct budget_verdict book(struct budget *budget, struct period given, uint32_t *costliest)
{
	struct budget_period period = { .taken_ns = 100 * MS,
					.probes = given.probes,
					.placed = given.placed,
					.replaced = given.replaced };
	struct budget_verdict verdict;

	vec_push(&period.expenses, (struct expense){ 1, true, given.first * MS, 1 });
	vec_push(&period.expenses, (struct expense){ 2, true, given.second * MS, 1 });
	vec_push(&period.expenses, (struct expense){ 3, false, given.exact * MS, 1 });
	verdict = budget_book(budget, &period);
	if (costliest)
		*costliest = period.expenses.items[0].function;
	vec_free(&period.expenses);
	return verdict;
}

static struct budget ten_percent(void)
{
	return (struct budget){ .share = 0.1, .probe_ns = PROBE_NS };
}

static void it_forgives_a_burst_and_not_a_habit(void **state UNUSED)
{
	const struct period burst = { .first = 1, .second = 40 },
			    calm = { .first = 4, .second = 4 };
	struct budget budget = ten_percent();
	uint32_t costliest;

	assert_int_equal(book(&budget, burst, NULL).remove, 0);
	for (int i = 0; i < 100; i++)
		assert_int_equal(book(&budget, calm, NULL).remove, 0);
	assert_int_equal(book(&budget, burst, NULL).remove, 0);
	assert_int_equal(book(&budget, burst, &costliest).remove, 1);
	assert_int_equal(costliest, 2);
}

static void it_never_removes_what_was_named(void **state UNUSED)
{
	struct budget budget = ten_percent();
	uint32_t costliest;
	struct budget_verdict verdict = book(
		&budget, (struct period){ .first = 10, .second = 0.1, .exact = 70 }, &costliest);

	assert_true(verdict.exceeded);
	assert_int_equal(verdict.remove, 1);
	assert_int_equal(costliest, 1);
}

static void it_acts_sooner_the_longer_removal_takes(void **state UNUSED)
{
	struct budget few = ten_percent(), many = ten_percent();

	assert_int_equal(book(&few, (struct period){ .first = 30, .probes = 10 }, NULL).remove, 0);
	assert_int_equal(book(&many, (struct period){ .first = 30, .probes = 2000 }, NULL).remove,
			 1);
	assert_true(many.excess_ns == 0);
}

static void putting_probes_into_new_processes_counts(void **state UNUSED)
{
	const struct period execs = { .probes = 1000, .placed = 20000 };
	struct budget budget = ten_percent();

	assert_false(book(&budget, execs, NULL).narrow);
	assert_true(budget.cost_ns == 50 * MS);
	assert_true(book(&budget, execs, NULL).narrow);
}

static void the_excess_is_what_was_spent_without_credit(void **state UNUSED)
{
	struct budget budget = ten_percent();

	/* Each costs 50 ms and earns 5. */
	for (int i = 0; i < 10; i++)
		book(&budget, (struct period){ .exact = 50 }, NULL);
	assert_float_equal(budget.excess_ns / MS, 10 * 45 - 50, 0.01);
	for (int i = 0; i < 100; i++)
		book(&budget, (struct period){ 0 }, NULL);
	assert_float_equal(budget.excess_ns / MS, 10 * 45 - 50, 0.01);
}

static void there_is_no_room_until_a_debt_is_paid(void **state UNUSED)
{
	struct budget budget = ten_percent();

	for (int i = 0; i < 10; i++)
		book(&budget, (struct period){ .first = 50 }, NULL);
	/* That leaves a debt of 400 ms, and each of these earns 10. */
	for (int i = 0; i < 40; i++)
		assert_int_equal(book(&budget, (struct period){ 0 }, NULL).room, 0);
	for (int i = 0; i < 4; i++)
		book(&budget, (struct period){ 0 }, NULL);
	assert_true(book(&budget, (struct period){ 0 }, NULL).room > 0);
}

static void room_grows_with_the_credit_up_to_a_limit(void **state UNUSED)
{
	struct budget budget = ten_percent();
	struct period period = { .probes = 1000 };

	assert_true(book(&budget, period, NULL).room < period.probes / 2);
	for (int i = 0; i < 1000; i++) {
		size_t room = book(&budget, period, NULL).room;

		/* As probe_admission.c does, it takes no small steps. */
		period.replaced = room >= period.probes / 4 ? period.probes + room : 0;
		period.probes = period.replaced ?: period.probes;
	}
	/* A quarter of a second replaces 25,000. */
	assert_in_range(period.probes, 19000, 25000);
	assert_true(budget.excess_ns == 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_forgives_a_burst_and_not_a_habit),
		cmocka_unit_test(it_never_removes_what_was_named),
		cmocka_unit_test(it_acts_sooner_the_longer_removal_takes),
		cmocka_unit_test(putting_probes_into_new_processes_counts),
		cmocka_unit_test(the_excess_is_what_was_spent_without_credit),
		cmocka_unit_test(there_is_no_room_until_a_debt_is_paid),
		cmocka_unit_test(room_grows_with_the_credit_up_to_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
