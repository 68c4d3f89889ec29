/* The figures of a struct trace_call_stats, as calls are added. A zeroed sum is empty. */
#pragma once

#include "base/vec.h"
#include "trace/model.h"

struct call_bucket {
	uint64_t bucket, count;
};

/* In the order of `bucket`, and with only those that have calls. */
typedef VEC(struct call_bucket) bucket_list;

struct call_sum {
	uint64_t timed, untimed, jumped_untimed, instants;
	uint64_t unwound, jumped;
	uint64_t total_ns, self_ns, min_ns, max_ns;
	bucket_list buckets; /* of durations */
	bucket_list errors;  /* by errno */
};

static inline uint64_t call_sum_calls(const struct call_sum *sum)
{
	return sum->timed + sum->untimed + sum->jumped_untimed + sum->instants;
}

void call_sum_clear(struct call_sum *sum);

/* The call must have ended. A jumped one stays out of the buckets, as its duration is not known. */
void call_sum_add_call(struct call_sum *sum, const struct trace_call *call);

/* `stats` may come from an untrusted file. */
void call_sum_add_stats(struct call_sum *sum, const struct trace_call_stats *stats);

/* With no function or scope. Its lists are borrowed from `sum`. */
struct trace_call_stats call_sum_stats(const struct call_sum *sum);

/* The duration that this share of the timed calls do not exceed, to within a bucket; or 0. */
uint64_t call_sum_quantile(const struct call_sum *sum, double share);
