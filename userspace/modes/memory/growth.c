#include "modes/memory/growth.h"

#include "base/clock.h"
#include "base/macros.h"

static uint64_t step_of(const struct growth_clock *clock)
{
	return NS_PER_MS << clock->halvings;
}

uint64_t growth_due(const struct growth_clock *clock)
{
	return clock->count * step_of(clock);
}

void growth_add(struct growth *growth, const struct growth_clock *clock, uint64_t live)
{
	growth->points[clock->count] = (float)live;
	for (size_t i = 1; clock->count == GROWTH_POINTS - 1 && i < GROWTH_POINTS / 2; i++)
		growth->points[i] = growth->points[2 * i];
}

void growth_step(struct growth_clock *clock)
{
	if (++clock->count < GROWTH_POINTS)
		return;
	clock->count /= 2;
	clock->halvings++;
}

uint64_t growth_at(const struct growth *growth, const struct growth_clock *clock, uint64_t age_ns,
		   uint64_t now_ns, uint64_t live)
{
	uint64_t step = step_of(clock), index, span;
	double from, to;

	if (!clock->count || age_ns >= now_ns)
		return live;
	index = MIN(age_ns / step, clock->count - 1);
	from = growth->points[index];
	to = index + 1 < clock->count ? growth->points[index + 1] : (double)live;
	span = index + 1 < clock->count ? step : now_ns - index * step;
	return (uint64_t)(from + (to - from) * (double)(age_ns - index * step) / (double)span);
}
