#pragma once

#include "arch/x86/body.h"
#include "binary/code/blocks.h"

struct block_span {
	const struct instruction *first, *last;
};

/* Fills in how the blocks lead to one another. There is a span for each. */
void block_ways_find(const struct body *body, const struct side_entries *entries,
		     const struct block_span *spans, code_block_list *blocks);
