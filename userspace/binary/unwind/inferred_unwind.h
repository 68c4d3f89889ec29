/*
 * Unwind rules for code that has no CFI, where they can be proved from the instructions: what the
 * linker and the C library add to every program, and Go. Private to binary/.
 */
#pragma once

#include "binary/unwind/eh_frame.h"
#include "bpf/abi/unwind_rule.h"

/*
 * As the offset of an UNWIND_COMPLEX rule, marks the instructions after clone's system call, which
 * both threads run: the new one, whose rax is 0, has no caller. Other such rules cannot be
 * followed.
 */
#define INFERRED_AFTER_CLONE 1

struct inferred_range {
	uint32_t offset, size;
	struct unwind_rule rule;
};

struct inferred_unwind {
	VEC(struct inferred_range) ranges; /* sorted, and none overlaps another */
};

void inferred_unwind_load(const struct elf_file *file, const struct eh_frame *frame,
			  struct inferred_unwind *code);
