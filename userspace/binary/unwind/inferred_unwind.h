/*
 * Unwind rules for code that has no CFI, where they can be proved from the instructions: what the
 * linker and the C library add to every program, and Go. Private to binary/.
 */
#pragma once

#include "binary/unwind/eh_frame.h"
#include "binary/unwind/unwind_table.h"

struct inferred_range {
	uint32_t offset, size;
	struct unwind_rule rule;
};

struct inferred_unwind {
	VEC(struct inferred_range) ranges; /* sorted, and none overlaps another */
};

void inferred_unwind_load(const struct elf_file *file, const struct eh_frame *frame,
			  struct inferred_unwind *code);

/* Follows an inferred rule that is UNWIND_COMPLEX. Returns as unwind_table_step() does. */
int inferred_unwind_step(struct unwind_rule rule, const struct stack_memory *memory,
			 struct unwind_registers *registers);
