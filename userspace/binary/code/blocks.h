/* Where probes tell that code has run. Unlike timing, this asks nothing of the stack. */
#pragma once

#include "base/vec.h"
#include "binary/code/code.h"

/* Instructions that run together: entered at the first, and ended by a jump, a call or a target. */
struct code_block {
	uint64_t offset;
	uint32_t size;
	uint32_t probe; /* bytes from `offset` to the first instruction that can be probed */

	/* The blocks that it leads straight to, by index + 1. 0 where that is not known. */
	uint32_t next;
	uint32_t taken;	 /* if it ends in a conditional jump */
	uint32_t branch; /* bytes from `offset` to that */
	uint8_t condition;
	bool has_other_ways_in; /* than as some block's `next` or `taken` */
	bool is_silent;		/* it has a `next`, cannot fault, and changes only registers */
};

typedef VEC(struct code_block) code_block_list;

/* The first instruction of a function that the kernel will probe, or 0. Decodes no further. */
uint64_t code_first_probe(const struct code *code, uint64_t offset);

/* The places at which one function of a file may jump into the middle of another. */
struct side_entries *side_entries_find(const struct code *code);
void side_entries_free(struct side_entries *entries);
DEFINE_CLEANUP(struct side_entries *, side_entries_free)

/*
 * Fills an empty list with the blocks of the function at `offset` that provably hold instructions,
 * those of its cold parts too; the entry's comes first. Returns NULL, or why the function cannot be
 * decoded. Without `entries`, no ways between them are known.
 */
const char *code_blocks(const struct code *code, uint64_t offset,
			const struct side_entries *entries, code_block_list *blocks);
