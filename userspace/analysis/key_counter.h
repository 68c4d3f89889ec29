/*
 * Sums counts by key. Once there are many, a second thread does so while the caller goes on, since
 * finding a key in a large table takes about as long as reading the event that it came from.
 */
#pragma once

#include "base/idmap.h"
#include "base/vec.h"

#define KEY_COUNTER_BATCH 32768

typedef VEC(struct idmap_entry) key_count_list;

/* A zeroed one is empty. */
struct key_counter {
	key_count_list filling, summing;
	struct work_queue *queue;
	struct idmap sums;
};

void key_counter_hand_over(struct key_counter *counter);

static inline void key_counter_add(struct key_counter *counter, uint64_t key, uint64_t count)
{
	vec_push(&counter->filling, { key, { count } });
	if (counter->filling.count == KEY_COUNTER_BATCH)
		key_counter_hand_over(counter);
}

/* The sums in the order of their keys, for the caller to free. It is empty afterwards. */
key_count_list key_counter_finish(struct key_counter *counter);
