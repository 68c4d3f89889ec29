/*
 * What was live at each moment of a process's life so far, in a fixed space: when the points run
 * out, every other one is dropped and the step doubles.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define GROWTH_POINTS 16

/* Shared by all the sites of an account. A zeroed one has no points. */
struct growth_clock {
	uint32_t count, halvings;
};

/* Point N is what was live after N steps. */
struct growth {
	float points[GROWTH_POINTS];
};

/* The age at which the next point is due. */
uint64_t growth_due(const struct growth_clock *clock);

/* Adds that point to one site. Once all have it, growth_step() moves on. */
void growth_add(struct growth *growth, const struct growth_clock *clock, uint64_t live);
void growth_step(struct growth_clock *clock);

/* What was live at `age_ns`, for a site that has `live` at `now_ns`. */
uint64_t growth_at(const struct growth *growth, const struct growth_clock *clock, uint64_t age_ns,
		   uint64_t now_ns, uint64_t live);
