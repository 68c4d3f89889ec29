/* Inferring unwind rules and the bounds of functions from instructions. Private to binary/. */
#pragma once

#include "binary/unwind/uncovered_code.h"
#include "bpf/arch/unwind_rule.h"

struct inferred_range {
	uint32_t offset, size;
	struct unwind_rule rule;
};

struct inferred_unwind {
	VEC(struct inferred_range) ranges;
	code_ranges functions;
};

/* Appends to both lists. `entry` is the address at which the file is started, or 0. */
void infer_frames(const struct uncovered_code *code, uint64_t entry, struct inferred_unwind *out);
