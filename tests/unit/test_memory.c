/* The estimators of memory mode, on made-up programs whose true figures are known. */
#include "base/clock.h"
#include "modes/memory/growth.h"
#include "modes/memory/scaling.h"
#include "modes/memory/survival.h"
#include "tests/unit/unit.h"

#include <math.h>

#define MS ((double)NS_PER_MS)
#define CYCLES 100

#define assert_near(value, expected, share) \
	assert_true(fabs((value) - (expected)) <= (share) * (expected))

/* Each of its steps is one allocation and one free. Times are for each step. */
struct program {
	double work_ns;
	double sample_cost_ns, tail_cost_ns; /* the true ones */
	double booked;			     /* the share of those that the meter shows */
	double ticks;
};

static double run_for(struct scaling *scaling, const struct program *program, enum watch watch,
		      double wall_ns)
{
	double cost_ns = watch == WATCH_SAMPLE	? program->sample_cost_ns
			 : watch == WATCH_FREES ? program->tail_cost_ns
						: 0;
	double steps = wall_ns / (program->work_ns + cost_ns);

	scaling_add(scaling, watch,
		    &(struct progress){ wall_ns, wall_ns, steps * cost_ns * program->booked,
					steps * program->ticks, cost_ns ? steps : 0 });
	return steps;
}

/* Returns the estimate of its allocations, as a share of the true count. */
static double estimate(struct program program, struct scale *scale)
{
	double all = 0, seen = 0, weighted = 0;
	struct scaling scaling = { 0 };

	for (int i = 0; i <= CYCLES; i++) {
		double steps = run_for(&scaling, &program, WATCH_SAMPLE, (3 + i % 7) * MS);

		weighted += steps * scaling_end_sample(&scaling);
		seen += steps;
		all += steps;
		if (i < CYCLES)
			all += run_for(&scaling, &program, WATCH_FREES, 6 * MS) +
			       run_for(&scaling, &program, WATCH_NOTHING, (100 + i % 5 * 30) * MS);
	}
	*scale = scaling_result(&scaling);
	return (scale->seen * seen + scale->weighted * weighted) / all;
}

static void progress_points_give_the_scale_whatever_probes_cost(void **state UNUSED)
{
	for (int tenths = 6; tenths <= 14; tenths += 4) {
		struct scale scale;

		assert_near(estimate((struct program){ 250, 30000, 1500, tenths / 10.0, 0.005 },
				     &scale),
			    1, 0.01);
		assert_true(scale.error < 0.1);
		assert_near(scale.free_chance, 0.0064, 0.2);
	}
}

static void points_that_are_too_rare_for_the_samples_are_counted_in_the_tails(void **state UNUSED)
{
	struct scale scale;

	assert_near(estimate((struct program){ 250, 30000, 1500, 0.6, 0.0002 }, &scale), 1, 0.01);
}

static void without_points_the_error_covers_the_cost_of_probes(void **state UNUSED)
{
	struct scale scale;
	double share = estimate((struct program){ 1000, 30000, 1500, 0.75, 0 }, &scale);

	assert_true(share < 0.8 && 1 - share < 2 * scale.error * share);
	assert_near(estimate((struct program){ 1000, 30000, 1500, 1, 0 }, &scale), 1, 0.02);
}

static void one_window_is_exact_until_work_is_done_outside_it(void **state UNUSED)
{
	const struct program program = { 1000, 1000, 100, 1, 0 };
	struct scaling scaling = { 0 };

	run_for(&scaling, &program, WATCH_SAMPLE, 10 * MS);
	assert_true(scaling_end_sample(&scaling) == 0);
	run_for(&scaling, &program, WATCH_PAUSED, 10 * MS);
	assert_true(scaling_result(&scaling).is_exact);
	run_for(&scaling, &program, WATCH_NOTHING, 10 * MS);
	assert_false(scaling_result(&scaling).is_exact);
	assert_near(scaling_result(&scaling).seen, 3, 0.01);
}

/* 10,000 survivors over 100 s. One in `freed` lives for a second, and one free in 20 is caught. */
static struct survival_curve survive(int freed, bool look_unchanged)
{
	struct survival survival = { 0 };
	struct survival_curve curve;

	for (int i = 0; i < 10000; i++) {
		survival_add(&survival, i / 100.0);
		if (i % (20 * freed) == 0 && i < 9900)
			survival_catch(&survival, 1, i + 1, look_unchanged);
	}
	survival_estimate(&survival, 0.05, 0.1, 100, &curve);
	return curve;
}

static void caught_frees_tell_how_many_survivors_last(void **state UNUSED)
{
	struct survival_curve cache = survive(1, true), mixed = survive(4, false);

	assert_true(cache.lasting == 0 && !cache.trusts_content);
	assert_true(survival_at(&cache, 0.5) == 1 && survival_at(&cache, 2) == 0);
	assert_near(mixed.lasting, 0.75, 0.02);
	assert_true(mixed.trusts_content);
}

static void blocks_that_live_for_less_than_a_gap_count_by_their_rate(void **state UNUSED)
{
	struct survival survival = { 0 };
	struct survival_curve curve;

	/* Each address has been freed 10 times by the window after the next. */
	for (int i = 0; i < 10000; i++) {
		survival_add(&survival, i / 100.0);
		if (i % 2 == 0)
			survival_catch(&survival, 0.2, i + 1, true);
	}
	survival_estimate(&survival, 0.05, 0.1, 100, &curve);
	assert_true(survival_at(&curve, 0.01) == 0);
	assert_near(curve.brief * 10000, 3, 0.1);
	survival_estimate(&survival, 0.05, 0.1, 110, &curve);
	assert_true(curve.brief == 0);
}

static void growth_is_remembered_at_any_age(void **state UNUSED)
{
	struct growth_clock clock = { 0 };
	struct growth growth = { 0 };

	/* One byte a microsecond. */
	for (uint64_t now_ns = 5 * NS_PER_MS; now_ns < 100000 * NS_PER_SEC; now_ns *= 3) {
		for (; growth_due(&clock) <= now_ns; growth_step(&clock))
			growth_add(&growth, &clock, growth_due(&clock) / 1000);
		for (uint64_t third = 1; third <= 2; third++)
			assert_near((double)growth_at(&growth, &clock, now_ns / 3 * third, now_ns,
						      now_ns / 1000),
				    (double)(now_ns * third) / 3000, 0.001);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(progress_points_give_the_scale_whatever_probes_cost),
		cmocka_unit_test(points_that_are_too_rare_for_the_samples_are_counted_in_the_tails),
		cmocka_unit_test(without_points_the_error_covers_the_cost_of_probes),
		cmocka_unit_test(one_window_is_exact_until_work_is_done_outside_it),
		cmocka_unit_test(caught_frees_tell_how_many_survivors_last),
		cmocka_unit_test(blocks_that_live_for_less_than_a_gap_count_by_their_rate),
		cmocka_unit_test(growth_is_remembered_at_any_age),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
