/*
 * Time. Every timestamp in tracectl is nanoseconds of the kernel's own CLOCK_MONOTONIC, which BPF
 * and perf events use. In a time namespace, clock_gettime() and deadlines are offset from that.
 */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_US UINT64_C(1000)
#define NS_PER_MS UINT64_C(1000000)
#define NS_PER_SEC UINT64_C(1000000000)

/* How far our time namespace's clocks are ahead of the kernel's. Set before main(). */
extern struct clock_offsets {
	int64_t monotonic_ns, boottime_ns;
} clock_offsets;

static inline uint64_t timespec_ns(struct timespec time)
{
	return time.tv_sec * NS_PER_SEC + time.tv_nsec;
}

static inline uint64_t clock_read(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return timespec_ns(time);
}

static inline uint64_t clock_now(void)
{
	return clock_read(CLOCK_MONOTONIC) - clock_offsets.monotonic_ns;
}

static inline struct timespec clock_timespec(uint64_t ns)
{
	return (struct timespec){ .tv_sec = ns / NS_PER_SEC, .tv_nsec = ns % NS_PER_SEC };
}

static inline struct timespec clock_time_until(uint64_t deadline_ns)
{
	uint64_t now = clock_now();

	return clock_timespec(deadline_ns > now ? deadline_ns - now : 0);
}
