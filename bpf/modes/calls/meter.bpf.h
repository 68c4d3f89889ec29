/* Adds up what the probes cost, for --max-overhead, and wakes user space when that mounts. */
#pragma once

#include "bpf/abi/events_calls.h"
#include "bpf/lib/ring.bpf.h"

#define COLD_FACTOR 2
#define MOST_HELD_NS 100000

const volatile bool with_budget;
struct call_meter meter;

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1); /* CALL_CHARGES if there is a budget */
	__type(key, __u32);
	__type(value, __u64);
} charges SEC(".maps");

/* Its records say nothing: they only wake user space. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1); /* libbpf rounds that up to a page */
} alarms SEC(".maps");

struct cpu_meter {
	__u64 since_alarm_ns;
	__u64 last_ns, last_address;
	__u64 held; /* a charge that is yet to be added to `held_slot` */
	__u32 held_slot, last_tid;
	__u8 last_generation;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu_meter);
} cpu_meters SEC(".maps");

/*
 * Threads that call the same function would fight over its counter, so each CPU holds back a
 * little. A function's first charge in a period is never held, since it tells that the function is
 * in use.
 */
static __always_inline void add_charge(struct cpu_meter *cpu, __u32 slot, __u64 charge)
{
	__u32 held_slot = cpu->held_slot;
	__u64 *total = bpf_map_lookup_elem(&charges, &held_slot);

	if (held_slot != slot) {
		if (total && cpu->held)
			__sync_fetch_and_add(total, cpu->held);
		cpu->held = 0;
		cpu->held_slot = slot;
		total = bpf_map_lookup_elem(&charges, &slot);
	}
	cpu->held += charge;
	if (total && (!*total || cpu->held % CALL_CHARGE_PER_CALL >= MOST_HELD_NS)) {
		__sync_fetch_and_add(total, cpu->held);
		cpu->held = 0;
	}
}

/* For every hit of a target, even one that ends no call. An entry pays for its return probe too. */
__noinline __weak int meter_charge(__u64 cookie, __u64 address, __u32 tid, __u64 now)
{
	union call_site site = { .cookie = cookie };
	__u32 zero = 0;
	struct cpu_meter *cpu = bpf_map_lookup_elem(&cpu_meters, &zero);
	__u64 cost_ns = site.flags & CALL_SITE_STEPPED ? meter.stepped_ns : meter.emulated_ns;

	/* While a set of probes is being replaced, one trap runs the new set and then the old. */
	if (!cpu || (cpu->last_address == address && cpu->last_tid == tid &&
		     (__s8)(site.generation - cpu->last_generation) < 0))
		return 0;
	cpu->last_address = address;
	cpu->last_tid = tid;
	cpu->last_generation = site.generation;

	if (site.flags & CALL_SITE_RETURN_PROBE)
		cost_ns += meter.returned_ns;
	/* The prices are those of a tight loop. Any other hit finds the caches cold, and leaves
	 * them so. */
	if (now - cpu->last_ns > 2ULL * meter.stepped_ns)
		cost_ns *= COLD_FACTOR;
	cpu->last_ns = now;
	add_charge(cpu, site.function % CALL_CHARGES,
		   cost_ns + (site.flags & CALL_SITE_ENTRY ? CALL_CHARGE_PER_CALL : 0));
	if (!(site.flags & CALL_SITE_REMOVABLE))
		return 0;
	cpu->since_alarm_ns += cost_ns;
	if (cpu->since_alarm_ns < meter.alarm_ns)
		return 0;
	cpu->since_alarm_ns = 0;
	if (!meter.ringing) {
		meter.ringing = true;
		bpf_ringbuf_output(&alarms, &zero, sizeof(zero), BPF_RB_FORCE_WAKEUP);
	}
	return 0;
}
