/* A fuzzer's input as an ELF file. */
#pragma once

#include "binary/elf/binary.h"

/* NULL if it is refused. */
struct binary *elf_input_open(const uint8_t *data, size_t size);

/* Each loads one table and looks things up in it, and aborts if it breaks what its header says. */
void exercise_symbols(struct binary *binary);
void exercise_unwind_table(struct binary *binary);
