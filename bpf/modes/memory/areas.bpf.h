/*
 * Finds the mapping that holds an address, in the kernel's maple tree. bpf_find_vma() would do, but
 * where interrupts are off it sends one to give its lock back, which costs several page faults.
 * This takes no lock, so what it finds is checked.
 */
#pragma once

#include "vmlinux/memory.h"

#define MAPLE_MAX_DEPTH 8
#define MAPLE_NODE_MASK 255
#define MAPLE_TYPE(entry) ((entry) >> 3 & 15)
#define MAPLE_LEAF 1
#define MAPLE_WITH_GAPS 3 /* such a node has fewer slots */
#define MAPLE_PIVOTS 15
#define MAPLE_PIVOTS_WITH_GAPS 9

struct area {
	__u64 start, end, flags, has_file;
};

/* A node has its parent, the last address of each slot but the last, and then the slots. */
static __always_inline __u64 maple_step(__u64 entry, __u64 address)
{
	__u32 count = MAPLE_TYPE(entry) == MAPLE_WITH_GAPS ? MAPLE_PIVOTS_WITH_GAPS : MAPLE_PIVOTS;
	const __u64 *node = (const __u64 *)(entry & ~MAPLE_NODE_MASK);
	__u64 pivots[MAPLE_PIVOTS], next = 0;
	__u32 slot = 0;

	bpf_probe_read_kernel(pivots, sizeof(pivots), node + 1);
#pragma unroll
	for (__u32 i = 0; i < MAPLE_PIVOTS; i++)
		if (slot == i && i < count && pivots[i] && pivots[i] < address)
			slot++;
	bpf_probe_read_kernel(&next, sizeof(next), node + 1 + count + slot);
	return next;
}

__noinline __weak int area_descend(__u64 *entry, __u64 address)
{
	if (entry)
		*entry = maple_step(*entry, address);
	return 0;
}

/* Leaves `area` as it is if another thread is changing the tree there. */
static __always_inline void area_find(struct mm_struct *mm, __u64 address, struct area *area)
{
	__u64 entry = (__u64)BPF_CORE_READ((struct mm_struct___memory *)mm, mm_mt.ma_root);
	struct vm_area_struct *vma;
	bool is_leaf = false;

	for (__u32 depth = 0; depth < MAPLE_MAX_DEPTH && !is_leaf; depth++) {
		is_leaf = MAPLE_TYPE(entry) == MAPLE_LEAF;
		area_descend(&entry, address);
	}
	vma = (struct vm_area_struct *)entry;
	if (BPF_CORE_READ(vma, vm_start) > address || BPF_CORE_READ(vma, vm_end) <= address)
		return;
	*area = (struct area){ BPF_CORE_READ(vma, vm_start), BPF_CORE_READ(vma, vm_end),
			       BPF_CORE_READ(vma, vm_flags), BPF_CORE_READ(vma, vm_file) != NULL };
}
