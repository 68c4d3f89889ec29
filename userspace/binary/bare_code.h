/*
 * Unwind rules for code that has no CFI, where they can be proved from the instructions: what the
 * linker and the C library add to every program. Private to binary/.
 */
#pragma once

#include "binary/eh_frame.h"
#include "bpf/unwind_rule.h"

/*
 * UNWIND_COMPLEX marks the instructions after clone's system call, which both threads run: the new
 * one, whose rax is 0, has no caller.
 */
struct bare_range {
	uint32_t offset, size;
	struct unwind_rule rule;
};

struct bare_code {
	VEC(struct bare_range) ranges; /* sorted, and none overlaps another */
};

void bare_code_load(const struct elf_file *file, const struct eh_frame *frame,
		    struct bare_code *code);
