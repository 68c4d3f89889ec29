/* Unwind rules for Go, which writes no .eh_frame. Private to binary/. */
#pragma once

#include "binary/unwind/infer_frames.h"

/* Appends, in order. Does nothing for a file that has no Go in it. */
void go_unwind_add(const struct elf_file *file, struct inferred_unwind *code);
