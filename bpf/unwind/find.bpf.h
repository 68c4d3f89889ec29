/* Looking up the rule for an address in the kernel's tables. */
#pragma once

#include "bpf/unwind/maps.bpf.h"

/*
 * `step` if start <= key, else 0. With no branch, a search is one path to the verifier and the CPU.
 * It multiplies, because some verifiers take a mask of all ones or none for two paths.
 */
static __always_inline __u64 step_if_reached(__u64 start, __u64 key, __u64 step)
{
	__u64 reached = start - key - 1;

	barrier_var(reached);
	reached >>= 63;
	barrier_var(reached);
	return reached * step;
}

static __always_inline const struct unwind_mapping *find_mapping(const struct unwind_space *space,
								 __u64 address)
{
	const struct unwind_mapping *mapping = space->mappings;

#pragma unroll
	for (__u32 left = UNWIND_MAPPINGS; left > 1; left -= left / 2)
		mapping = (const void *)mapping + step_if_reached(mapping[left / 2].start, address,
								  left / 2 * sizeof(*mapping));
	return address >= mapping->start && address < mapping->end ? mapping : NULL;
}

static __always_inline struct unwind_rule find_row(const struct unwind_block *block, __u64 within)
{
	__u64 row = 0;

#pragma unroll
	for (__u32 left = UNWIND_ROWS; left > 1; left -= left / 2)
		row += step_if_reached(block->starts[row + left / 2], within, left / 2);
	return block->rules[row];
}

/* False if the kernel has not been given it. */
__noinline __weak int unwind_find(const struct unwind_space *space, __u64 address,
				  struct unwind_rule *rule)
{
	const struct unwind_mapping *mapping;
	struct unwind_block_key key;
	__u32 offset;

	if (!space || !rule)
		return false;
	mapping = find_mapping(space, address);
	if (!mapping)
		return false;
	if (!mapping->table) {
		*rule = (struct unwind_rule){ .kind = UNWIND_NONE, .offset = mapping->offset };
		return true;
	}
	offset = address - mapping->start + mapping->offset;
	key.table = mapping->table;
	for (__u32 part = 0; part < UNWIND_PARTS; part++) {
		const struct unwind_block *block;

		key.page_and_part = offset - offset % UNWIND_PAGE + part;
		block = bpf_map_lookup_elem(&unwind_blocks, &key);
		if (!block)
			break;
		if (offset % UNWIND_PAGE < block->end) {
			*rule = find_row(block, offset % UNWIND_PAGE);
			return true;
		}
	}
	return false;
}
