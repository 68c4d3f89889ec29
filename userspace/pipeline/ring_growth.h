/*
 * A capture may start with one ring that all CPUs have in common, which is enough for quiet
 * targets. This gives a CPU a ring of its own once it has had its share in filling that one.
 */
#pragma once

#include "pipeline/core_object.h"
#include "pipeline/drainers.h"

struct ring_growth;

/* All is borrowed. */
struct ring_growth *ring_growth_new(struct core_object *core, const struct notifier *notifier);

/* Between drainers_stop() and drainers_free(). */
void ring_growth_free(struct ring_growth *growth);

/* For the drainer of the common ring, with what filled it. Does not wait. */
void ring_growth_want(struct ring_growth *growth, struct drainers *drainers,
		      const struct batch *batches);
