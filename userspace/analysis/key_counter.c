#include "analysis/key_counter.h"

#include "base/cleanup.h"
#include "base/macros.h"
#include "base/work_queue.h"

static void sum_up(struct idmap *sums, key_count_list batch)
{
	struct idmap own = *sums; /* a copy, whose cache line the other thread does not write to */

	vec_foreach(entry, &batch)
		idmap_add(&own, entry->key, entry->value);
	*sums = own;
}

static void sum_batch(void *context)
{
	struct key_counter *counter = context;

	sum_up(&counter->sums, counter->summing);
}

void key_counter_hand_over(struct key_counter *counter)
{
	key_count_list full = counter->filling;

	counter->queue = counter->queue ?: work_queue_new("count", 1, 0);
	work_queue_wait(counter->queue);
	counter->filling = counter->summing;
	counter->filling.count = 0;
	counter->summing = full;
	if (work_queue_add(counter->queue, sum_batch, counter) < 0)
		sum_batch(counter);
}

static int compare_keys(const void *a, const void *b)
{
	return COMPARE(((const struct idmap_entry *)a)->key, ((const struct idmap_entry *)b)->key);
}

key_count_list key_counter_finish(struct key_counter *counter)
{
	key_count_list sorted = { 0 };

	if (counter->queue) {
		work_queue_wait(counter->queue);
		work_queue_free(TAKE(counter->queue));
	}
	sum_up(&counter->sums, counter->filling);
	vec_free(&counter->filling);
	vec_free(&counter->summing);
	idmap_foreach(entry, &counter->sums)
		vec_push(&sorted, *entry);
	idmap_clear(&counter->sums);
	vec_sort(&sorted, compare_keys);
	return sorted;
}
