// SPDX-License-Identifier: MIT OR GPL-2.0
/* Reports the first hit of each probe, and calls for the removal of probes that are hit again. */
#include "bpf/abi/events_coverage.h"
#include "bpf/arch/registers.bpf.h"
#include "bpf/lib/ring.bpf.h"
#include "bpf/lib/target.bpf.h"

#include "bpf/lib/probe.bpf.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* A bit for each site that has been hit. User space reads both in place. */
__u64 hit_sites[COVERAGE_MAX_SITES / 64];
__u64 set_hits[COVERAGE_COUNTERS];
__u64 unsent_count; /* only ever rises */

/*
 * First hits that found the ring full, by site. A probe may never fire again, so none is dropped.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1 << 18);
	__type(key, __u32);
	__type(value, struct coverage_event);
} unsent SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} bell SEC(".maps");

static __always_inline void count_hit(__u32 counter, bool first)
{
	__u64 *hits = &set_hits[counter % COVERAGE_COUNTERS];
	__u64 before = __sync_fetch_and_add(hits, first ? COVERAGE_FIRST_HIT : 1);

	if (!first && before % COVERAGE_HITS_PER_BELL == COVERAGE_HITS_PER_BELL - 1)
		bpf_ringbuf_output(&bell, &counter, sizeof(counter), 0);
}

/* True if it is the first hit. */
static __always_inline bool mark_site(__u32 number, __u32 tid)
{
	__u32 site = number % COVERAGE_MAX_SITES;
	__u64 *word = &hit_sites[site / 64], bit = 1ULL << site % 64;
	struct coverage_event event = { .site = site };

	if (*word & bit || __sync_fetch_and_or(word, bit) & bit)
		return false;
	event_begin(&event.header, MODE_COVERAGE, 0, tid, bpf_ktime_get_ns());
	/* If this fails too, the bit still tells of the hit, without its time and thread. */
	if (!ring_try_emit(&event, sizeof(event)) &&
	    bpf_map_update_elem(&unsent, &site, &event, BPF_ANY) == 0)
		__sync_fetch_and_add(&unsent_count, 1);
	return true;
}

static __always_inline void tracectl_cover(struct pt_regs *regs, __u64 value)
{
	union coverage_cookie cookie = { .value = value };
	struct task_ids ids;
	bool first;

	if (!probe_hit_is_target(&ids))
		return;
	first = mark_site(cookie.site, ids.tid);
	if (cookie.site & COVERAGE_AT_BRANCH) {
		int distance = regs_meet_condition(regs, cookie.condition) ? cookie.taken : 1;

		first |= mark_site(cookie.site + distance, ids.tid);
	}
	count_hit(cookie.counter, first);
}

PROBE_PROGRAM(tracectl_cover)
