/* Unwind rules for the code of a file that .eh_frame does not cover. Private to binary/. */
#pragma once

#include "binary/unwind/eh_frame.h"
#include "binary/unwind/infer_frames.h"

/*
 * Each source has what those before it leave: Go's tables and the linker's stubs, then
 * .debug_frame, which is read into `debug_frame`, and last the instructions. The ranges of `code`
 * come out sorted, with no overlaps.
 */
void inferred_unwind_load(const struct elf_file *file, struct eh_frame *frame,
			  struct eh_frame *debug_frame, struct inferred_unwind *code);

/* Of the architecture: appends the rules for the PLT, and for what glibc leaves out of its CFI. */
void stub_unwind_add(const struct elf_file *file, const struct eh_frame *frame,
		     struct inferred_unwind *code);

/* The same for a 32-bit file. An FDE that is known to be wrong is taken out of `frame`. */
void compat_unwind_add(const struct elf_file *file, struct eh_frame *frame,
		       struct inferred_unwind *code);
