/*
 * The buckets of a histogram of nanoseconds: 16 to each power of two, so that none is wider than
 * 6.25% of its values. Their numbers are stored in traces. BPF programs include this too.
 */
#pragma once

#define DURATION_BUCKET_BITS 4
#define DURATION_BUCKET_STEPS (1u << DURATION_BUCKET_BITS)

/* How many buckets the durations below 2^bits take. */
#define DURATION_BUCKETS_BELOW(bits) (((bits)-DURATION_BUCKET_BITS + 1) * DURATION_BUCKET_STEPS)
#define DURATION_BUCKETS DURATION_BUCKETS_BELOW(64)

static inline __attribute__((always_inline)) unsigned int duration_bucket(unsigned long long ns)
{
	unsigned int shift = 0;

#ifdef __bpf__
	/* BPF has no instruction that finds the highest bit. */
	for (unsigned int step = 32; step; step /= 2)
		shift += ns >> DURATION_BUCKET_BITS >> shift >> step ? step : 0;
#else
	shift = 63 - __builtin_clzll(ns >> DURATION_BUCKET_BITS | 1);
#endif
	return shift * DURATION_BUCKET_STEPS + (ns >> shift);
}

/* The shortest duration in the bucket. */
static inline unsigned long long duration_bucket_start(unsigned int bucket)
{
	unsigned int octave = bucket / DURATION_BUCKET_STEPS;

	if (!octave)
		return bucket;
	if (octave > 64)
		return ~0ULL;
	return (unsigned long long)(DURATION_BUCKET_STEPS + bucket % DURATION_BUCKET_STEPS)
	       << (octave - 1);
}

static inline unsigned long long duration_bucket_width(unsigned int bucket)
{
	unsigned int octave = bucket / DURATION_BUCKET_STEPS;

	return octave ? 1ULL << (octave - 1) : 1;
}
