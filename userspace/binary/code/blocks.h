/* Where probes tell that code has run. Unlike timing, this asks nothing of the stack. */
#pragma once

#include "base/vec.h"
#include "binary/code/code.h"

/* Instructions that run together: entered at the first, and ended by a jump, a call or a target. */
struct code_block {
	uint64_t offset;
	uint32_t size;
	uint32_t
		probe; /* bytes from `offset` to the first instruction that the kernel will probe */
};

typedef VEC(struct code_block) code_block_list;

/* The first instruction of a function that the kernel will probe, or 0. Decodes no further. */
uint64_t code_first_probe(const struct code *code, uint64_t offset);

/*
 * Appends the blocks of the function at `offset` that provably hold instructions, those of its cold
 * parts too; the entry's comes first. Returns NULL, or why the function cannot be decoded.
 */
const char *code_blocks(const struct code *code, uint64_t offset, code_block_list *blocks);
