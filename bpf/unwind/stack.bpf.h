/*
 * Emitting an event with the current task's stack behind it. Where the walk cannot go on, the rest
 * of the stack's memory is shipped for a worker to finish.
 */
#pragma once

#include "bpf/lib/ring.bpf.h"
#include "bpf/runtimes/runtime.bpf.h"
#include "bpf/unwind/stack_walk.bpf.h"

#define STACK_FARTHEST_TOP (64 << 20)
#define STACK_PROBED_PAGES 16
#define STACK_MAX_CHAIN 256
#define STACK_FAST_NS 5000000
#define STACK_HURRY_PERIOD_NS 4000000
#define STACK_AREA_PAGES (STACK_AREA_SIZE / STACK_PAGE)

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, STACK_SCRATCH_SLOTS);
	__type(key, __u32);
	__type(value, struct stack_scratch);
} stack_scratches SEC(".maps");

static __always_inline struct stack_scratch *stack_acquire(void)
{
	for (__u32 slot = 0; slot < STACK_SCRATCH_SLOTS; slot++) {
		__u32 key = slot;
		struct stack_scratch *scratch = bpf_map_lookup_elem(&stack_scratches, &key);

		if (scratch && __sync_val_compare_and_swap(&scratch->busy, 0, 1) == 0) {
			scratch->stack = (struct event_stack){ 0 };
			scratch->caller_pc = 0;
			scratch->slot = slot;
			return scratch;
		}
	}
	return NULL;
}

/* How many bytes from `base` can hold frames. */
static __always_inline __u64 stack_extent(struct stack_scratch *scratch, __u64 base)
{
	struct task_struct *task = (struct task_struct *)scratch->task;
	/* The main stack ends at the arguments, and glibc and musl end a thread's at its TLS. */
	__u64 to_arguments = BPF_CORE_READ(task, mm, start_stack) - base;
	__u64 to_tls = task_thread_pointer(task) - base;
	__u64 extent = to_arguments < to_tls ? to_arguments : to_tls, word;

	if (extent < STACK_FARTHEST_TOP)
		return extent + 8;
	/* A coroutine's stack, or a signal handler's: take what is mapped above it. */
	for (extent = STACK_PAGE; extent < STACK_PROBED_PAGES * STACK_PAGE; extent += STACK_PAGE)
		if (!unwind_read(scratch, base + extent, &word))
			break;
	return extent;
}

/* Adds the area that starts at `base`, unless the word at `needed` is shipped already. */
__noinline __weak int stack_add_area(struct stack_scratch *scratch, __u64 base, __u64 needed)
{
	__u64 count;

	if (!scratch || needed - scratch->rest.base < scratch->rest.size)
		return 0;
	count = scratch->rest.area_count;
	barrier_var(count);
	if (count < STACK_MAX_AREAS) {
		scratch->rest.areas[count] = base & -STACK_PAGE;
		scratch->rest.area_count++;
	}
	return 0;
}

struct chain_loop {
	struct stack_scratch *scratch;
	__u64 address;
};

static long follow_frame_pointer(__u32 index, struct chain_loop *loop)
{
	struct stack_scratch *scratch = loop->scratch;
	__u64 count = scratch->rest.far_count, address = loop->address;
	struct stack_far_frame *frame;

	barrier_var(count);
	if (count >= STACK_MAX_FAR_FRAMES || address < STACK_PAGE || address & 7)
		return 1;
	frame = &scratch->far[count];
	if (stack_read_user(scratch, frame->words, sizeof(frame->words), address) != 0)
		return 1;
	frame->address = address;
	if (address - scratch->rest.base >= scratch->rest.size)
		scratch->rest.far_count++;
	loop->address = frame->words[0];
	return 0;
}

/*
 * Go runs system code on the thread's stack for a goroutine whose own is elsewhere, and only frame
 * pointers lead there. In other code the register may hold anything, and these words go unused.
 */
__noinline __weak int stack_find_far_frames(struct stack_scratch *scratch)
{
	struct chain_loop loop = { .scratch = scratch };

	if (!scratch)
		return 0;
	scratch->rest.far_count = 0;
	loop.address = scratch->rest.registers.value[UNWIND_REG_FP];
	bpf_loop(STACK_MAX_CHAIN, follow_frame_pointer, &loop, 0);
	return 0;
}

/* Whether the frame pointers lead to a stack in another area, and not to some data. */
static __always_inline bool stack_has_far_chain(const struct stack_scratch *scratch)
{
	return scratch->rest.far_count > 1 &&
	       scratch->far[1].address - scratch->far[0].address - 1 < STACK_AREA_SIZE;
}

/* Every walk ends at the top of the thread's own stack, wherever else it has been. */
static __always_inline void stack_choose_areas(struct stack_scratch *scratch)
{
	struct task_struct *task = (struct task_struct *)scratch->task;
	const struct stack_hints *hints = stack_hints_of(scratch->tid);
	__u64 top = scratch->tid == (__u32)BPF_CORE_READ(task, tgid)
			    ? BPF_CORE_READ(task, mm, start_stack)
			    : task_thread_pointer(task);

	stack_add_area(scratch, top + STACK_PAGE - STACK_AREA_SIZE, top);
	if (hints && hints->landings[0]) {
		/* The next landing may be somewhat deeper than the last. */
		for (__u32 i = 0; i < STACK_HINTS; i++)
			if (hints->landings[i])
				stack_add_area(scratch, hints->landings[i] - STACK_PAGE,
					       hints->landings[i]);
		return;
	}
	if (stack_has_far_chain(scratch))
		stack_add_area(scratch, scratch->far[0].address - STACK_PAGE,
			       scratch->far[0].address);
	if (scratch->rest.size < STACK_MAX_BYTES)
		return;
	/* Behind a huge frame. Thread-local variables may fill all of the first area. */
	for (__u32 i = 0; i < STACK_HINTS; i++) {
		top -= STACK_AREA_SIZE;
		stack_add_area(scratch, top + STACK_PAGE - STACK_AREA_SIZE, top);
	}
}

/* Sets the ranges of stack memory to ship. */
__noinline __weak int stack_measure(struct stack_scratch *scratch)
{
	void *ring = ring_get();
	__u64 size, room;

	if (!scratch || !ring)
		return 0;
	scratch->rest.base =
		(scratch->rest.registers.value[UNWIND_REG_SP] - RED_ZONE) & -STACK_PAGE;
	size = (stack_extent(scratch, scratch->rest.base) + STACK_PAGE - 1) & -STACK_PAGE;
	if (size > STACK_MAX_BYTES)
		size = STACK_MAX_BYTES;
	room = 2 * ring_quarter(ring) & -STACK_PAGE;
	if (size > room)
		size = room;
	scratch->rest.size = size;
	scratch->rest.area_count = 0;
	stack_find_far_frames(scratch);
	stack_choose_areas(scratch);
	if (scratch->rest.area_count * STACK_AREA_SIZE > room - size)
		scratch->rest.area_count = (room - size) / STACK_AREA_SIZE;
	size += scratch->rest.area_count * STACK_AREA_SIZE;
	/* The ring's last eighth is kept for many partial stacks, and not spent on a few whole. */
	if (bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) + size > 7 * ring_quarter(ring) / 2) {
		scratch->rest.size = scratch->rest.area_count = 0;
		stack_find_far_frames(scratch);
	}
	return 0;
}

/* Reads one page into the scratch, or notes that it is not in memory. */
__noinline __weak int stack_read_page(struct stack_scratch *scratch, __u32 page)
{
	if (scratch && stack_read_user(scratch, scratch->page, STACK_PAGE,
				       scratch->rest.base + (__u64)page * STACK_PAGE) != 0)
		scratch->rest.missing |= 1ULL << page % (STACK_MAX_BYTES / STACK_PAGE);
	return 0;
}

/* Likewise a page of the other areas, which are counted through. */
__noinline __weak int stack_read_area_page(struct stack_scratch *scratch, __u32 page)
{
	__u64 base;

	if (!scratch)
		return 0;
	base = scratch->rest.areas[page / STACK_AREA_PAGES % STACK_MAX_AREAS];
	if (stack_read_user(scratch, scratch->page, STACK_PAGE,
			    base + (__u64)page % STACK_AREA_PAGES * STACK_PAGE) != 0)
		scratch->rest.areas_missing |= 1u << page % (STACK_MAX_AREAS * STACK_AREA_PAGES);
	return 0;
}

static __always_inline void stack_ship_no_memory(struct stack_scratch *scratch)
{
	scratch->rest.size = scratch->rest.area_count = scratch->rest.far_count = 0;
}

/* Where a record with a head of that size starts. */
static __always_inline void *stack_record(struct stack_scratch *scratch, __u64 head_size)
{
	__u64 offset = STACK_MAX_HEAD - head_size;

	/* Or clang subtracts from the pointer, and the verifier of 6.1 wants what is added >= 0. */
	barrier_var(offset);
	return scratch->head + offset;
}

/*
 * Whether to wake user space now, and not when the ring has filled. Until the kernel has its first
 * tables of a process, it cannot find out where else the stacks go, and they may be partial. That
 * matters only while they come fast.
 */
static __always_inline bool stack_should_hurry(struct stack_scratch *scratch)
{
	__u64 now, previous = scratch->shipped_ns;

	if (scratch->stack.end != STACK_SHIPPED || scratch->stack.space)
		return false;
	now = scratch->shipped_ns = bpf_ktime_get_ns();
	if (now - previous > STACK_FAST_NS || now - scratch->hurried_ns < STACK_HURRY_PERIOD_NS)
		return false;
	scratch->hurried_ns = now;
	return true;
}

/* Writes the record, with `rest.size` bytes of the stack. A failure is not counted. */
__noinline __weak int stack_ship(struct stack_scratch *scratch, __u64 head_size, __u64 size)
{
	void *ring = ring_get();
	struct bpf_dynptr record;
	void *head;
	__u64 rest_at, rest_size, areas_at, far_at, far_size, wakeup;

	if (!scratch || !ring || head_size > STACK_MAX_HEAD ||
	    size > sizeof(scratch->stack) + sizeof(scratch->addresses))
		return false;
	/* Now, since the verifier of 6.1 would not know the bounds of a copy that clang spills. */
	head = stack_record(scratch, head_size);
	size += head_size;
	barrier_var(size);
	rest_size = scratch->rest.return_count;
	barrier_var(rest_size);
	if (rest_size > STACK_MAX_RETURNS)
		return false;
	rest_size = sizeof(scratch->rest) + rest_size * sizeof(scratch->returns[0]);
	rest_at = size + scratch->stack.runtime_size;

	areas_at = rest_at + rest_size + scratch->rest.size;
	far_at = areas_at + (__u64)scratch->rest.area_count * STACK_AREA_SIZE;
	far_size = scratch->rest.far_count * sizeof(scratch->far[0]);
	barrier_var(far_size);
	if (far_size > sizeof(scratch->far))
		return false;

	wakeup = stack_should_hurry(scratch) ? BPF_RB_FORCE_WAKEUP
					     : ring_wakeup(ring, far_at + far_size);
	if (bpf_ringbuf_reserve_dynptr(ring, far_at + far_size, 0, &record)) {
		bpf_ringbuf_discard_dynptr(&record, BPF_RB_NO_WAKEUP);
		return false;
	}
	bpf_dynptr_write(&record, 0, head, size, 0);
	runtime_write(scratch, &record, size);
	/* Before the pages, which pass through the same memory. */
	if (far_size)
		bpf_dynptr_write(&record, far_at, scratch->far, far_size, 0);
	scratch->rest.missing = scratch->rest.areas_missing = 0;
	for (__u32 page = 0; page < STACK_MAX_BYTES / STACK_PAGE; page++) {
		if (page * STACK_PAGE >= scratch->rest.size)
			break;
		stack_read_page(scratch, page);
		bpf_dynptr_write(&record, rest_at + rest_size + page * STACK_PAGE, scratch->page,
				 STACK_PAGE, 0);
	}
	for (__u32 page = 0; page < STACK_MAX_AREAS * STACK_AREA_PAGES; page++) {
		if (page >= scratch->rest.area_count * STACK_AREA_PAGES)
			break;
		stack_read_area_page(scratch, page);
		bpf_dynptr_write(&record, areas_at + page * STACK_PAGE, scratch->page, STACK_PAGE,
				 0);
	}
	bpf_dynptr_write(&record, rest_at, &scratch->rest, rest_size, 0);
	bpf_ringbuf_submit_dynptr(&record, wakeup);
	return true;
}

/* Writes the record whose head is in the scratch, and releases that. A failure is not counted. */
__noinline __weak int stack_submit(struct stack_scratch *scratch, __u64 head_size)
{
	bool written = false;
	__u64 size;

	if (!scratch)
		return false;
	size = sizeof(scratch->stack) +
	       (scratch->stack.kernel_count + scratch->stack.user_count) * sizeof(__u64);
	barrier_var(size);
	if (scratch->stack.end == STACK_SHIPPED) {
		if (!scratch->stack.user_count)
			stack_find_stub(scratch);
		stack_measure(scratch);
		written = stack_ship(scratch, head_size, size);
		/* A partial stack is better than none, and still tells which table is wanted. */
		stack_ship_no_memory(scratch);
		if (!written)
			written = stack_ship(scratch, head_size, size);
	} else if (scratch->stack.runtime_size) {
		/* A record of several parts, the last of which is empty. */
		stack_ship_no_memory(scratch);
		written = stack_ship(scratch, head_size, size);
	} else if (head_size <= STACK_MAX_HEAD &&
		   size <= sizeof(scratch->stack) + sizeof(scratch->addresses)) {
		written = ring_try_emit(stack_record(scratch, head_size), head_size + size);
	}
	scratch->busy = 0;
	return written;
}

static __always_inline void stack_add_kernel(struct stack_scratch *scratch, void *context)
{
	const struct capture_settings *set = settings_get();
	long size;

	if (!set || set->restricted)
		return;
	size = bpf_get_stack(context, scratch->addresses, STACK_MAX_KERNEL * sizeof(__u64), 0);
	if (size > 0)
		scratch->stack.kernel_count = (__u64)size / sizeof(__u64);
}

static __always_inline bool stack_emit_busy(const void *head, const __u32 head_size)
{
	void *ring = ring_get();
	char *record;

	record = ring ? bpf_ringbuf_reserve(ring, head_size + sizeof(struct event_stack), 0) : NULL;
	if (!record)
		return false;
	bpf_probe_read_kernel(record, head_size, head);
	*(struct event_stack *)(record + head_size) = (struct event_stack){ .end = STACK_BUSY };
	bpf_ringbuf_submit(record, 0);
	return true;
}

/* As stack_emit(), for a function that is about to return to `pc`: the stack is its caller's. */
static __always_inline bool stack_emit_caller(void *context, const void *head,
					      const __u32 head_size, __u32 pid, __u64 pc, __u64 sp)
{
	struct stack_scratch *scratch = stack_acquire();
	bool written;

	if (scratch) {
		if (context)
			stack_add_kernel(scratch, context);
		scratch->caller_pc = pc;
		scratch->caller_sp = sp;
		stack_walk_all(scratch, bpf_get_current_task_btf(), pid);
		bpf_probe_read_kernel(scratch->head + STACK_MAX_HEAD - head_size, head_size, head);
		written = stack_submit(scratch, head_size);
	} else {
		written = stack_emit_busy(head, head_size);
	}
	if (!written)
		ring_count_lost(((const struct event_header *)head)->mode);
	return written;
}

/*
 * Emits `head`, which starts with a struct event_header and has a constant size that is a multiple
 * of 8, and then the stack of the current task, whose process is `pid`. With the program's
 * `context`, the kernel's frames are on top; with NULL, they are left out. A failure is counted as
 * lost.
 */
static __always_inline bool stack_emit(void *context, const void *head, const __u32 head_size,
				       __u32 pid)
{
	return stack_emit_caller(context, head, head_size, pid, 0, 0);
}
