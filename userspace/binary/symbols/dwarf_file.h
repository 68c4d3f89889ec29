/*
 * DWARF sections, read into memory and opened by libdw. Private to binary/.
 *
 * libdw never sees the file itself. It would open the dwz and .dwo files that are named in it
 * without regard to the target's root, and before elfutils 0.189 it cannot read zstd.
 */
#pragma once

#include "binary/elf/elf_file.h"

#include <elfutils/libdw.h>

/* Of the sections that are needed, once decompressed, in all the files of one binary. */
#define DWARF_MAX_SIZE (UINT64_C(4) << 30)

enum dwarf_part {
	DEBUG_INFO,
	DEBUG_ABBREV,
	DEBUG_STR,
	DEBUG_STR_OFFSETS,
	DEBUG_RNGLISTS,
	DEBUG_RANGES,
	DEBUG_ADDR,
	DEBUG_LINE,
	DEBUG_LINE_STR,
	DEBUG_LOC,
	DEBUG_LOCLISTS,
	DEBUG_CU_INDEX,
	DEBUG_PART_COUNT,
};

struct dwarf_file {
	struct blob parts[DEBUG_PART_COUNT];
	struct dwarf_file *next; /* files that this one needs, which are freed with it */
	struct elf_image *image;
	Elf *elf;
	Dwarf *dwarf;
};

/* What goes for all the files of one binary. */
struct dwarf_reading {
	uint64_t size;	     /* so far; it may not pass the limit */
	bool with_locations; /* of variables, which are large, and which lines do not need */
};

int dwarf_file_read(const struct elf_file *source, struct dwarf_reading *reading,
		    struct dwarf_file **out, struct error *error);

/* Opens `dwarf` on those sections, which are borrowed, and need not be the file's own. */
int dwarf_file_begin(struct dwarf_file *file, const struct blob parts[DEBUG_PART_COUNT],
		     struct error *error);

/* Hands `needed` over to `file`. */
void dwarf_file_adopt(struct dwarf_file *file, struct dwarf_file *needed);

void dwarf_file_free(struct dwarf_file *file);
DEFINE_CLEANUP(struct dwarf_file *, dwarf_file_free)
