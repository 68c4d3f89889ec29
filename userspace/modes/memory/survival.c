#include "modes/memory/survival.h"

#include "base/macros.h"

#include <math.h>

#define FIRST_AGE 0.001
/* A share of lasting blocks is believed only if it is this many standard errors from none. */
#define SIGNIFICANCE 3
#define SOON 3 /* gaps */

static size_t index_of(double age)
{
	return (size_t)fmin(2 * log2(fmax(age / FIRST_AGE, 1)), SURVIVAL_AGES - 1);
}

void survival_add(struct survival *survival, double birth)
{
	survival->count++;
	survival->last_birth = fmax(survival->last_birth, birth);
	survival->birth_sum += birth;
	survival->birth_squares += birth * birth;
}

void survival_catch(struct survival *survival, double age, uint32_t window, bool was_unchanged)
{
	survival->caught[index_of(age)]++;
	survival->caught_count++;
	survival->unchanged_caught += was_unchanged;
	survival->catches += window != survival->last_window;
	survival->last_window = window;
}

/* The time over which they were born, if that was evenly. */
static double span_of(const struct survival *survival)
{
	double mean = survival->birth_sum / survival->count;
	double variance = fmax(survival->birth_squares / survival->count - mean * mean, 0);

	return fmax(sqrt(12 * variance), FIRST_AGE);
}

/* How many have been born long enough to reach that age. */
static double count_older(const struct survival *survival, double age, double now)
{
	double first = survival->birth_sum / survival->count - span_of(survival) / 2;

	return survival->count * fmin(fmax((now - age - first) / span_of(survival), 0.1), 1);
}

/*
 * No survivor can be caught before the next window. If by then its address has been freed several
 * times over, blocks live for that fraction of the time. The last window's would then make the
 * estimate jump up and down, so it goes by the rate of births instead (Little's law).
 */
static void smooth_brief_lives(const struct survival *survival, double freed, double age,
			       double now, struct survival_curve *curve)
{
	curve->brief = 0;
	if (freed < 1)
		return;
	for (size_t i = 0; i < SURVIVAL_AGES; i++)
		curve->live[i] = 0;
	if (now - survival->last_birth < age)
		curve->brief = age / freed / fmax(span_of(survival), age);
}

void survival_estimate(const struct survival *survival, double chance, double gap, double now,
		       struct survival_curve *curve)
{
	double freed = 0, freed_soon = 0, stretch = 1;

	chance = fmax(chance, 1e-4);
	for (size_t i = 0; i < SURVIVAL_AGES; i++) {
		double before = freed;

		if (survival->caught[i])
			freed += survival->caught[i] /
				 (chance * count_older(survival, FIRST_AGE * exp2(i / 2.0), now));
		curve->live[i] = (before + freed) / 2;
		freed_soon = i <= index_of(SOON * gap) ? freed : freed_soon;
	}
	/* The frees that one window catches are not independent, so it is windows that count. */
	if (freed && freed < 1 && 1 - freed < SIGNIFICANCE * freed / sqrt(survival->catches))
		stretch = 1 / freed;
	for (size_t i = 0; i < SURVIVAL_AGES; i++)
		curve->live[i] = fmax(1 - stretch * curve->live[i], 0);
	curve->lasting = stretch > 1 ? 0 : fmax(1 - freed, 0);
	smooth_brief_lives(survival, freed_soon, SOON * gap, now, curve);
	curve->trusts_content =
		survival->unchanged_caught <= 2 * chance * survival->unchanged_gone &&
		(survival->unchanged_gone || survival->caught_count);
}

double survival_at(const struct survival_curve *curve, double age)
{
	return curve->live[index_of(age)];
}
