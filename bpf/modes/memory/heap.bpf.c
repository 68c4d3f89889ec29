// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Pairs an allocator's entries with its returns, and its frees with its blocks. Returns are seen by
 * probes on the allocator's own `ret` instructions, so no return address is ever replaced.
 */
#include "bpf/lib/probe.bpf.h"
#include "bpf/lib/user_memory.bpf.h"
#include "bpf/modes/memory/life.bpf.h"
#include "bpf/unwind/stack.bpf.h"

#define THREADS_MAX 16384

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Set by user space. */
__u32 window; /* 0 while allocations are not recorded, and each time another number */
__u32 emulated_ns, stepped_ns;

/* Read by user space. */
__u64 cost_ns;
__u64 point_costs_ns[HEAP_PROGRESS_POINTS];

/* A thread's outermost call of the allocator. */
struct open_call {
	__u64 sp; /* 0 if there is none */
	__u64 pc, return_address;
	__u64 size;
	__u64 pointer; /* where posix_memalign puts its result, or the block that realloc was given
			*/
	union heap_cookie cookie;
	__u32 window;
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, THREADS_MAX);
	__type(key, __u32);
	__type(value, struct open_call);
} open_calls SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, HEAP_BLOCKS_MAX);
	__type(key, struct block_key);
	__type(value, __u64);
} blocks SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, TARGETS_MAX);
	__type(key, __u32);
	__type(value, struct heap_meter);
} meters SEC(".maps");

struct hit {
	struct task_ids ids;
	union heap_cookie cookie;
	__u64 pc, sp, result, arguments[3];
	__u64 missed;
};

static __always_inline struct block_key begin(struct event_block *event, __u8 kind,
					      const struct hit *hit, __u64 address)
{
	memory_event_begin(&event->memory, kind, (void *)bpf_get_current_task(), hit->ids.tid);
	event->address = address;
	return (struct block_key){ address, hit->ids.pid, event->memory.life };
}

/* Before the allocator has the block, and so before another thread can get it. */
static __always_inline bool end_block(struct hit *hit, __u8 kind, __u64 address)
{
	struct event_block event = { 0 };
	struct block_key key = begin(&event, kind, hit, address);

	if (!address || !bpf_map_lookup_elem(&blocks, &key))
		return false;
	bpf_map_delete_elem(&blocks, &key);
	hit->missed += !ring_emit(&event, sizeof(event));
	return true;
}

/* Whether an entry is a part of the call that is open. */
static __always_inline bool is_within(const struct open_call *open, const struct hit *hit)
{
	__u64 word = 0;

	if (hit->sp > open->sp || !read_user(&word, open->sp) || word != open->return_address)
		return false;
	/*
	 * A call, such as realloc's of malloc; a tail call; or the same hit again, while one set of
	 * probes takes the place of another.
	 */
	return hit->sp < open->sp || hit->pc != open->pc || hit->cookie.set != open->cookie.set;
}

static __always_inline void on_entry(struct hit *hit)
{
	struct open_call *open = bpf_map_lookup_elem(&open_calls, &hit->ids.tid);
	struct open_call call = { .sp = hit->sp, .pc = hit->pc, .cookie = hit->cookie };
	__u8 role = hit->cookie.role;

	call.window = window;
	read_user(&call.return_address, hit->sp);
	if (open && open->sp && open->window == call.window) {
		if (is_within(open, hit))
			return;
		/* It has ended where there is no probe. */
		hit->missed++;
	}
	if (role == HEAP_REALLOC && end_block(hit, MEMORY_REALLOCATING, hit->arguments[0]))
		call.pointer = hit->arguments[0];
	if (!call.window)
		return;
	if (role == HEAP_POSIX_MEMALIGN)
		call.pointer = hit->arguments[0];
	call.size = role == HEAP_MALLOC		  ? hit->arguments[0]
		    : role == HEAP_CALLOC	  ? hit->arguments[0] * hit->arguments[1]
		    : role == HEAP_POSIX_MEMALIGN ? hit->arguments[2]
						  : hit->arguments[1];
	if (open)
		*open = call;
	else
		hit->missed += bpf_map_update_elem(&open_calls, &hit->ids.tid, &call, BPF_ANY) != 0;
}

static __always_inline void on_return(struct hit *hit)
{
	struct open_call *call = bpf_map_lookup_elem(&open_calls, &hit->ids.tid);
	struct event_block event = { 0 };
	__u64 address = hit->cookie.role == HEAP_FILLS ? hit->arguments[0] : hit->result;
	struct block_key key;
	bool is_kept;

	if (!call || call->sp != hit->sp)
		return;
	call->sp = 0;
	if (call->window != window)
		return;
	if (hit->cookie.role == HEAP_ESCAPES) {
		hit->missed++;
		return;
	}
	if (call->cookie.role == HEAP_POSIX_MEMALIGN &&
	    ((int)hit->result || !read_user(&address, call->pointer)))
		return;
	is_kept = !address && call->cookie.role == HEAP_REALLOC && call->size && call->pointer;
	if (!address && !is_kept)
		return;
	key = begin(&event, is_kept ? MEMORY_KEPT : MEMORY_ALLOCATED, hit,
		    address ?: call->pointer);
	event.size = call->size;
	event.memory.type = call->cookie.detail;
	event.memory.is_unpaired =
		bpf_map_update_elem(&blocks, &key, &event.memory.header.time_ns, BPF_ANY) != 0;
	if (is_kept ? ring_emit(&event, sizeof(event))
		    : stack_emit_caller(NULL, &event, sizeof(event), hit->ids.pid,
					call->return_address, sp_after_return(hit->sp)))
		return;
	bpf_map_delete_elem(&blocks, &key);
	hit->missed++;
}

static __always_inline void charge(const struct hit *hit, __u64 spent_ns)
{
	struct heap_meter *meter = bpf_map_lookup_elem(&meters, &hit->ids.pid);

	spent_ns += hit->cookie.is_stepped ? stepped_ns : emulated_ns;
	__sync_fetch_and_add(&cost_ns, spent_ns);
	if (!meter) {
		bpf_map_update_elem(&meters, &hit->ids.pid, &(struct heap_meter){ 0 }, BPF_NOEXIST);
		meter = bpf_map_lookup_elem(&meters, &hit->ids.pid);
	}
	if (!meter)
		return;
	__sync_fetch_and_add(&meter->cost_ns, spent_ns);
	if (hit->missed)
		__sync_fetch_and_add(&meter->missed, hit->missed);
	if (hit->cookie.role == HEAP_FREE)
		__sync_fetch_and_add(&meter->frees, 1);
	if (hit->cookie.role != HEAP_PROGRESS_POINT)
		return;
	__sync_fetch_and_add(&meter->ticks, 1);
	__sync_fetch_and_add(&point_costs_ns[hit->cookie.detail % HEAP_PROGRESS_POINTS], spent_ns);
}

static __always_inline void heap_site(struct pt_regs *regs, __u64 cookie)
{
	struct hit hit = { .cookie.number = cookie };
	__u64 start_ns = bpf_ktime_get_ns();

	if (!probe_hit_is_target(&hit.ids))
		return;
	hit.pc = PT_REGS_IP(regs);
	hit.sp = PT_REGS_SP(regs);
	hit.result = PT_REGS_RC(regs);
	hit.arguments[0] = PT_REGS_PARM1(regs);
	hit.arguments[1] = PT_REGS_PARM2(regs);
	hit.arguments[2] = PT_REGS_PARM3(regs);
	if (hit.cookie.role <= HEAP_ESCAPES)
		on_return(&hit);
	else if (hit.cookie.role == HEAP_FREE)
		end_block(&hit, MEMORY_FREED, hit.arguments[0]);
	else if (hit.cookie.role != HEAP_PROGRESS_POINT)
		on_entry(&hit);
	charge(&hit, bpf_ktime_get_ns() - start_ns);
}
PROBE_PROGRAM(heap_site)

static __always_inline void heap_nothing(struct pt_regs *regs, __u64 cookie)
{
}
PROBE_PROGRAM(heap_nothing)
