// SPDX-License-Identifier: MIT OR GPL-2.0
/*
 * Tells which stack first touches a page, when a process gives pages back or moves them, and when
 * it is killed for lack of memory. Pages are sampled by a hash of their address.
 */
#include "bpf/lib/rss.bpf.h"
#include "bpf/lib/target.bpf.h"
#include "bpf/modes/memory/areas.bpf.h"
#include "bpf/modes/memory/life.bpf.h"
#include "bpf/unwind/stack.bpf.h"

#include <linux/bpf_perf_event.h>
#include <linux/mman.h>

#define FAULT_SLOTS 4096
#define ERRNO_MAX 4095
#define SIGNAL_KILL 9

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Set by user space. */
const volatile struct {
	int mmap, munmap, mremap, madvise, brk;
} numbers;
const volatile __s64 least_pages;     /* a process with fewer is not followed */
const volatile __s64 many_file_pages; /* more than the kernel's counts can be off by */
__u32 shift;			      /* one page in 1 << shift is followed */

/* Read by user space. */
__u64 cost_ns;

/* What only the start of a fault tells, by the thread's id. */
struct fault_start {
	__u64 address;
	__s64 anonymous_pages, file_pages;
	__u32 tid, code;
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, FAULT_SLOTS);
	__type(key, __u32);
	__type(value, struct fault_start);
} fault_starts SEC(".maps");

/* The task that this CPU has last sent SIGKILL. */
struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} last_killed SEC(".maps");

static __always_inline struct fault_start *fault_start_of(__u32 tid)
{
	return bpf_map_lookup_elem(&fault_starts, &(__u32){ tid % FAULT_SLOTS });
}

/* These run for every fault, so they read the counts without a helper. */

/* With those of hugetlbfs, which are counted apart. */
static __always_inline __s64 anonymous_pages_of(void *mm)
{
	struct mm_struct___memory *own = mm;
	struct mm_struct___atomic *old = mm;
	__s64 pages = bpf_core_field_exists(own->hugetlb_usage) ? own->hugetlb_usage.counter : 0;

	if (bpf_core_field_exists(old->rss_stat))
		return pages + BPF_CORE_READ(old, rss_stat.count[RSS_ANONYMOUS].counter);
	return pages + ((struct mm_struct___sched *)mm)->rss_stat[RSS_ANONYMOUS].count;
}

/* Before 6.2 this count moves in large steps, but then a fault never maps a large folio. */
static __always_inline __s64 file_pages_of(void *mm)
{
	struct mm_struct___sched *own = mm;

	if (bpf_core_field_exists(((struct mm_struct___atomic *)mm)->rss_stat))
		return 0;
	return own->rss_stat[RSS_FILE].count + own->rss_stat[RSS_SHARED].count;
}

/* Most faults of a host are those of small programs that start, and are soon gone. */
static __always_inline bool is_small(struct task_struct *task)
{
	return least_pages && anonymous_pages_of(task->mm) + file_pages_of(task->mm) < least_pages;
}

static __always_inline int note_start(__u64 address, __u32 code)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct fault_start *start;
	struct task_ids ids;

	if (!is_small(task) && current_is_target(&ids) && (start = fault_start_of(ids.tid)))
		*start = (struct fault_start){ address, anonymous_pages_of(task->mm),
					       file_pages_of(task->mm), ids.tid, code };
	return 0;
}

SEC(FAULT_IN_USER)
int BPF_PROG(resident_user_fault, unsigned long address, struct pt_regs *regs, unsigned long code)
{
	return note_start(address, code);
}

SEC(FAULT_IN_KERNEL)
int BPF_PROG(resident_kernel_fault, unsigned long address, struct pt_regs *regs, unsigned long code)
{
	return note_start(address, code);
}

static __always_inline bool is_sampled(__u64 unit, __u32 salt, __u32 bits)
{
	__u64 hash = (unit + salt) * 0x9e3779b97f4a7c15ULL;

	hash = (hash ^ hash >> 32) * 0xff51afd7ed558ccdULL;
	return !(hash >> 32 & ((1ULL << bits % 32) - 1));
}

/* Runs once a fault has been served. */
SEC("perf_event")
int resident_fault(struct bpf_perf_event_data *context)
{
	const struct capture_settings *set;
	struct task_struct *task = bpf_get_current_task_btf();
	struct event_fault event = { .address = context->addr };
	bool is_huge = false, has_page, has_neighbours;
	__u32 code = FAULT_IS_WRITE, salt, bits = shift;
	const struct fault_start *start;
	struct area area = { 0 };
	__s64 file_pages = 0;
	struct task_ids ids;

	if (is_small(task) || !(set = settings_get()) || !current_is_target(&ids))
		return 0;
	start = fault_start_of(ids.tid);
	if (start && start->tid == ids.tid && start->address == event.address) {
		code = start->code;
		file_pages = file_pages_of(task->mm) - start->file_pages;
		/* A huge page takes the place of one table of pages. */
		is_huge = anonymous_pages_of(task->mm) - start->anonymous_pages >=
			  (__s64)(set->page_size / sizeof(__u64));
	}
	salt = task->group_leader->start_time;
	has_page = is_sampled(event.address / set->page_size, salt, bits);
	has_neighbours = is_sampled(event.address / FAULT_AROUND_SIZE, salt, bits);
	if (!has_page && !has_neighbours && !is_huge && file_pages < many_file_pages)
		return 0;

	area_find(task->mm, event.address, &area);
	event.memory.is_read = !(code & FAULT_IS_WRITE);
	is_huge = is_huge && (!area.has_file || area.flags & VM_HUGETLB);
	if (is_huge) {
		event.memory.type = PAGE_HUGE;
	} else if (area.has_file && (area.flags & VM_SHARED || event.memory.is_read)) {
		event.memory.type = PAGE_FILE;
		event.pages = file_pages >= many_file_pages ? file_pages : 0;
		event.area_start = area.start;
		event.area_end = area.end;
	}
	if (!is_huge && !event.pages) {
		if (!(event.memory.type == PAGE_FILE ? has_neighbours : has_page))
			return 0;
		event.memory.shift = bits;
	}

	memory_event_begin(&event.memory, MEMORY_TOUCHED, task, ids.tid);
	event.resident = resident_pages(task->mm) * set->page_size;
	event.heap_end = BPF_CORE_READ((struct mm_struct___memory *)task->mm, brk);
	if (code & FAULT_WAS_PRESENT && !is_huge) {
		event.memory.header.kind = MEMORY_REWRITTEN;
		ring_emit(&event, sizeof(event));
	} else {
		stack_emit(NULL, &event, sizeof(event), ids.pid);
	}
	__sync_fetch_and_add(&cost_ns, bpf_ktime_get_ns() - event.memory.header.time_ns);
	return 0;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(resident_system_call, struct pt_regs *regs, long result)
{
	__s64 number = regs_system_call(regs);
	struct event_range event = { 0 };
	struct task_struct *task;
	__u8 kind = MEMORY_RELEASED;
	struct task_ids ids;
	__u64 arguments[6];

	if (number != numbers.mmap && number != numbers.munmap && number != numbers.mremap &&
	    number != numbers.madvise && number != numbers.brk)
		return 0;
	task = bpf_get_current_task_btf();
	regs_system_call_arguments(regs, false, arguments);
	if ((__u64)result >= (__u64)-ERRNO_MAX || task_in_compat_call(task) ||
	    (number == numbers.mmap && !(arguments[3] & MAP_FIXED)) ||
	    (number == numbers.madvise && (int)arguments[2] != MADV_DONTNEED) ||
	    !current_is_target(&ids))
		return 0;
	event.address = arguments[0];
	event.size = arguments[1];
	if (number == numbers.brk) {
		kind = MEMORY_BREAK;
		event.address = result;
	} else if (number == numbers.mremap) {
		kind = MEMORY_MOVED;
		event.new_address = result;
		event.new_size = arguments[2];
	}
	memory_event_begin(&event.memory, kind, task, ids.tid);
	ring_emit(&event, sizeof(event));
	return 0;
}

SEC("tp_btf/signal_generate")
int BPF_PROG(resident_signal, int signal, void *info, struct task_struct *task)
{
	__u64 *last = bpf_map_lookup_elem(&last_killed, &(__u32){ 0 });

	if (last && signal == SIGNAL_KILL)
		*last = task_as_number(task);
	return 0;
}

/*
 * The OOM killer sends its signal and then marks its victim, and cannot be preempted in between.
 * Older kernels pass the victim's pid here, and newer ones its task.
 */
SEC("raw_tp/mark_victim")
int resident_victim(struct bpf_raw_tracepoint_args *context)
{
	__u64 *last = bpf_map_lookup_elem(&last_killed, &(__u32){ 0 });
	const struct capture_settings *set = settings_get();
	struct event_fault event = { 0 };
	__u64 victim = context->args[0];
	struct task_struct *task;
	struct task_ids ids;

	if (!last || !set)
		return 0;
	task = (struct task_struct *)*last;
	if ((victim != *last && victim != (__u64)BPF_CORE_READ(task, pid)) ||
	    !task_is_target(task, &ids))
		return 0;
	*last = 0;
	memory_event_begin(&event.memory, MEMORY_KILLED, task, ids.tid);
	event.resident = resident_pages(BPF_CORE_READ(task, mm)) * set->page_size;
	ring_emit(&event, sizeof(event));
	return 0;
}
