#include "pipeline/ring_growth.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/work_queue.h"

#include <stdatomic.h>

/* Each waits out a grace period of the kernel's, which later CPUs should not queue behind. */
#define GROWING_THREADS 4

struct ring_growth {
	struct core_object *core;
	const struct notifier *notifier;
	struct work_queue *queue;
	bool *is_wanted; /* by CPU */
	atomic_flag has_failed;
};

/* What the CPUs have put into some batches of the common ring. */
struct shares {
	size_t *bytes;
	size_t cpu_count;
};

struct order {
	struct ring_growth *growth;
	struct drainers *drainers;
	VEC(uint32_t) cpus;
};

struct ring_growth *ring_growth_new(struct core_object *core, const struct notifier *notifier)
{
	struct ring_growth growth = { core, notifier,
				      work_queue_new("tracectl-ring", GROWING_THREADS, WORK_PROMPT),
				      xcalloc(core->cpu_count, sizeof(bool)), ATOMIC_FLAG_INIT };

	return xmemdup(&growth, sizeof(growth));
}

void ring_growth_free(struct ring_growth *growth)
{
	work_queue_wait(growth->queue);
	work_queue_free(growth->queue);
	free(growth->is_wanted);
	free(growth);
}

/* A ring is being read before the kernel hears of it. */
static void fill_order(void *context)
{
	AUTO_FREE struct order *order = context;
	struct ring_growth *growth = order->growth;
	struct error error;
	int r = 0;

	vec_foreach(cpu, &order->cpus) {
		struct ring ring;

		r = r ?: core_object_make_ring(growth->core, *cpu, &ring, &error);
		if (r == 0)
			r = drainers_add_ring(order->drainers, *cpu, ring, &error);
	}
	r = r ?: core_object_use_rings(growth->core, order->cpus.items, order->cpus.count, &error);
	if (r < 0 && !atomic_flag_test_and_set(&growth->has_failed))
		notify(growth->notifier, "some busy CPUs go on sharing one ring: %s", error.text);
	vec_free(&order->cpus);
}

static void add_to_share(void *context, const struct event_header *event, size_t size)
{
	struct shares *shares = context;

	if (event->cpu < shares->cpu_count)
		shares->bytes[event->cpu] += size;
}

void ring_growth_want(struct ring_growth *growth, struct drainers *drainers,
		      const struct batch *batches)
{
	size_t cpu_count = growth->core->cpu_count;
	/* Half of what each would have, if all had filled the ring's quarter together. */
	size_t busy_bytes = growth->core->rings[cpu_count].size / 4 / cpu_count / 2;
	AUTO_FREE size_t *bytes = xcalloc(cpu_count, sizeof(*bytes));
	struct order order = { growth, drainers, { 0 } }, *kept;

	for (; batches; batches = batches->next)
		batch_visit(batches, 0, add_to_share, &(struct shares){ bytes, cpu_count });
	for (size_t cpu = 0; cpu < cpu_count; cpu++) {
		if (bytes[cpu] < busy_bytes || growth->is_wanted[cpu])
			continue;
		growth->is_wanted[cpu] = true;
		vec_push(&order.cpus, cpu);
	}
	if (!order.cpus.count)
		return;
	kept = xmemdup(&order, sizeof(order));
	if (work_queue_add(growth->queue, fill_order, kept) == 0)
		return;
	vec_foreach(cpu, &order.cpus)
		growth->is_wanted[*cpu] = false;
	vec_free(&order.cpus);
	free(kept);
}
