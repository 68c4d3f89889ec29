/* Thins the ticks of timers that run faster than the sampling rate. See thread_timers.h. */
#pragma once

#include "bpf/abi/events_wall.h"
#include "vmlinux/core.h"

#include <linux/bpf_perf_event.h>

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct timer_phase);
} timer_phases SEC(".maps");

/* The ticks of all threads on a CPU add up, so that none has to run for a whole period itself. */
static __always_inline bool timer_is_due(struct bpf_perf_event_data *context)
{
	__u32 zero = 0;
	struct timer_phase *phase = bpf_map_lookup_elem(&timer_phases, &zero);

	if (!phase)
		return false;
	phase->elapsed_ns += context->sample_period;
	if (phase->elapsed_ns < phase->period_ns)
		return false;
	phase->elapsed_ns -= phase->period_ns;
	return true;
}
