/* Inferring unwind rules and the bounds of functions from instructions. Private to binary/. */
#pragma once

#include "binary/unwind/uncovered_code.h"
#include "bpf/arch/unwind_rule.h"

#define INFER_BATCH_BYTES (4 << 20)
/* Of one file. The code past any of these is left out. */
#define INFER_MAX_BYTES (128 << 20)
#define INFER_MAX_GAPS 65536
/* These bound the memory for code of nothing but tiny functions, to within one batch. */
#define INFER_MAX_FUNCTIONS (2 << 20)
#define INFER_MAX_RANGES (16 << 20)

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

/*
 * The same for the sorted `gaps` of a file, with a bounded amount of memory. A runtime's code gets
 * the rule to walk it by frame pointer.
 */
void infer_file(const struct elf_file *file, const code_ranges *gaps, struct inferred_unwind *out);
