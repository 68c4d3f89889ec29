/* DWARF sections, read into memory and opened by libdw. Private to binary/. */
#pragma once

#include "binary/elf/binary.h"

#include <elfutils/libdw.h>

/* Of the sections that are needed, once decompressed. */
#define DWARF_MAX_SIZE (UINT64_C(4) << 30)

struct dwarf_file {
	Elf *elf;
	Dwarf *dwarf;
	size_t size;
	struct dwarf_file *shared; /* what dwz moved out */
};

/* From the binary or its debug file; -ENODATA if neither has any. Does no I/O afterwards. */
int dwarf_file_load(struct binary *binary, struct dwarf_file **out, struct error *error);
void dwarf_file_free(struct dwarf_file *file);
DEFINE_CLEANUP(struct dwarf_file *, dwarf_file_free)
