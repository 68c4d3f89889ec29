#include "trace/call_sum.h"

#include "base/duration_bucket.h"
#include "base/macros.h"

#include <math.h>

#define ERRNO_LIMIT 4096

void call_sum_clear(struct call_sum *sum)
{
	vec_free(&sum->buckets);
	vec_free(&sum->errors);
	*sum = (struct call_sum){ 0 };
}

static void add_to_bucket(bucket_list *list, uint64_t bucket, uint64_t count)
{
	const struct call_bucket *items = list->items;
	size_t low = 0, left = list->count;

	/* A binary search with no branch that depends on the data: durations are unpredictable. */
	for (; left > 1; left -= left / 2)
		low += items[low + left / 2 - 1].bucket < bucket ? left / 2 : 0;
	low += left && items[low].bucket < bucket;
	if (low == list->count || list->items[low].bucket != bucket) {
		vec_extend(list, list->count + 1);
		memmove(&list->items[low + 1], &list->items[low],
			(list->count - 1 - low) * sizeof(struct call_bucket));
		list->items[low] = (struct call_bucket){ .bucket = bucket };
	}
	list->items[low].count += count;
}

/* Leaves out the buckets from `limit` on. Returns how many calls it has added. */
static uint64_t add_pairs(bucket_list *list, struct trace_numbers pairs, uint64_t limit)
{
	uint64_t added = 0;

	for (size_t i = 0; i + 1 < pairs.count; i += 2) {
		if (pairs.items[i] >= limit || !pairs.items[i + 1])
			continue;
		add_to_bucket(list, pairs.items[i], pairs.items[i + 1]);
		added += pairs.items[i + 1];
	}
	return added;
}

/* 0 stands for unknown in both. */
static void widen(struct call_sum *sum, uint64_t min_ns, uint64_t max_ns)
{
	if (min_ns && (!sum->min_ns || min_ns < sum->min_ns))
		sum->min_ns = min_ns;
	sum->max_ns = MAX(sum->max_ns, max_ns);
}

void call_sum_add_call(struct call_sum *sum, const struct trace_call *call)
{
	if (call->error && call->error < ERRNO_LIMIT)
		add_to_bucket(&sum->errors, call->error, 1);
	if (call->flags & TRACE_CALL_INSTANT) {
		sum->instants++;
	} else if (call->flags & TRACE_CALL_JUMPED) {
		sum->jumped++;
		sum->jumped_untimed++;
	} else {
		add_to_bucket(&sum->buckets, duration_bucket(call->duration_ns), 1);
		sum->timed++;
		widen(sum, call->duration_ns, call->duration_ns);
	}
	sum->total_ns += call->duration_ns;
	sum->self_ns += call->self_ns;
	sum->unwound += !!(call->flags & TRACE_CALL_UNWOUND);
}

void call_sum_add_stats(struct call_sum *sum, const struct trace_call_stats *stats)
{
	sum->timed += add_pairs(&sum->buckets, stats->histogram, DURATION_BUCKETS);
	add_pairs(&sum->errors, stats->errors, ERRNO_LIMIT);
	sum->instants += stats->instants;
	widen(sum, stats->min_ns, stats->max_ns);
	sum->total_ns += stats->total_ns;
	sum->self_ns += stats->self_ns;
	sum->untimed += stats->untimed;
	sum->unwound += stats->unwound;
	sum->jumped += stats->jumped;
	sum->jumped_untimed += stats->jumped_untimed;
}

struct trace_call_stats call_sum_stats(const struct call_sum *sum)
{
	return (struct trace_call_stats){
		.untimed = sum->untimed,
		.unwound = sum->unwound,
		.jumped = sum->jumped,
		.jumped_untimed = sum->jumped_untimed,
		.total_ns = sum->total_ns,
		.self_ns = sum->self_ns,
		.min_ns = sum->min_ns,
		.max_ns = sum->max_ns,
		.histogram = { (const uint64_t *)sum->buckets.items, 2 * sum->buckets.count },
		.instants = sum->instants,
		.errors = { (const uint64_t *)sum->errors.items, 2 * sum->errors.count },
	};
}

uint64_t call_sum_quantile(const struct call_sum *sum, double share)
{
	double rank = fmax(1, ceil(share * (double)sum->timed));

	if (rank >= (double)sum->timed)
		return sum->max_ns;
	vec_foreach(item, &sum->buckets) {
		uint64_t ns = duration_bucket_start(item->bucket);

		if (rank > (double)item->count) {
			rank -= (double)item->count;
			continue;
		}
		/* The calls of a bucket are taken to be spread evenly over it. */
		ns += (uint64_t)((rank - 0.5) / (double)item->count *
				 (double)(duration_bucket_width(item->bucket) - 1));
		return sum->max_ns ? MIN(MAX(ns, sum->min_ns), sum->max_ns) : ns;
	}
	return sum->max_ns;
}
