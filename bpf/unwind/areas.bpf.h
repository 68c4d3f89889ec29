/*
 * Where a thread's stack goes on, far from its stack pointer: behind a frame of half a megabyte, or
 * in another area of memory, as with OCaml's fibers. A walk that the kernel makes finds these
 * places, and they are remembered so that a later stack which has to be shipped can bring them
 * along. They are hints: a wrong one only wastes room in the ring, so there is no lock.
 */
#pragma once

#include "bpf/abi/events.h"
#include "vmlinux/core.h"

#define STACK_HINT_THREADS 1024
#define STACK_HINTS (STACK_MAX_AREAS - 1)

struct stack_hints {
	__u32 tid;
	__u32 oldest;
	__u64 landings[STACK_HINTS]; /* stack pointers, or 0 */
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, STACK_HINT_THREADS);
	__type(key, __u32);
	__type(value, struct stack_hints);
} stack_hints SEC(".maps");

static __always_inline struct stack_hints *stack_hints_of(__u32 tid)
{
	__u32 key = tid % STACK_HINT_THREADS;
	struct stack_hints *hints = bpf_map_lookup_elem(&stack_hints, &key);

	if (hints && hints->tid != tid)
		*hints = (struct stack_hints){ .tid = tid };
	return hints;
}

/* A step has ended at `sp`, far from where it began. */
__noinline __weak int stack_note_landing(__u32 tid, __u64 sp)
{
	struct stack_hints *hints = stack_hints_of(tid);
	__u64 index;

	if (!hints)
		return 0;
	for (__u32 i = 0; i < STACK_HINTS; i++) {
		if (sp - hints->landings[i] + STACK_AREA_SIZE / 2 < STACK_AREA_SIZE) {
			hints->landings[i] = sp;
			return 0;
		}
	}
	index = hints->oldest++ % STACK_HINTS;
	barrier_var(index);
	if (index < STACK_HINTS)
		hints->landings[index] = sp;
	return 0;
}
