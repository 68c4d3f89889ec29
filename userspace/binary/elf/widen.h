/* Turning the structures of a 32-bit ELF file into those of a 64-bit one. Private to binary/. */
#pragma once

#include "binary/elf/elf_file.h"

/* As the file has it. */
size_t elf_entry_size(const struct elf_file *file, Elf_Type type);

/* `header` holds the first bytes of a 32-bit file. */
void elf_widen_header(Elf64_Ehdr *header);

/*
 * For a table of ELF_T_PHDR, _SYM, _DYN or _CHDR, or one of ELF_T_REL, which becomes _RELA. Does
 * nothing in a 64-bit file. Fails with -EFBIG, and then empties the table.
 */
int elf_widen(const struct elf_file *file, Elf_Type type, struct blob *table);
