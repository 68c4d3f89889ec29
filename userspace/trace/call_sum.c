#include "trace/call_sum.h"

#include "base/duration_bucket.h"
#include "base/macros.h"

#include <math.h>

void call_sum_clear(struct call_sum *sum)
{
	vec_free(&sum->buckets);
	*sum = (struct call_sum){ 0 };
}

static void add_to_bucket(struct call_sum *sum, uint64_t bucket, uint64_t count)
{
	const struct call_bucket *items = sum->buckets.items;
	size_t low = 0, left = sum->buckets.count;

	/* A binary search with no branch that depends on the data: durations are unpredictable. */
	for (; left > 1; left -= left / 2)
		low += items[low + left / 2 - 1].bucket < bucket ? left / 2 : 0;
	low += left && items[low].bucket < bucket;
	if (low == sum->buckets.count || sum->buckets.items[low].bucket != bucket) {
		vec_extend(&sum->buckets, sum->buckets.count + 1);
		memmove(&sum->buckets.items[low + 1], &sum->buckets.items[low],
			(sum->buckets.count - 1 - low) * sizeof(struct call_bucket));
		sum->buckets.items[low] = (struct call_bucket){ .bucket = bucket };
	}
	sum->buckets.items[low].count += count;
	sum->timed += count;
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
	if (call->flags & TRACE_CALL_JUMPED) {
		sum->jumped++;
		sum->jumped_untimed++;
	} else {
		add_to_bucket(sum, duration_bucket(call->duration_ns), 1);
		widen(sum, call->duration_ns, call->duration_ns);
	}
	sum->total_ns += call->duration_ns;
	sum->self_ns += call->self_ns;
	sum->unwound += !!(call->flags & TRACE_CALL_UNWOUND);
}

void call_sum_add_stats(struct call_sum *sum, const struct trace_call_stats *stats)
{
	const uint64_t *pairs = stats->histogram.items;

	for (size_t i = 0; i + 1 < stats->histogram.count; i += 2)
		if (pairs[i] < DURATION_BUCKETS && pairs[i + 1])
			add_to_bucket(sum, pairs[i], pairs[i + 1]);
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
