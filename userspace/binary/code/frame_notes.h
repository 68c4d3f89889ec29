/* What unwind data tells of a file's code that decoding cannot. Private to binary/. */
#pragma once

#include "base/idmap.h"
#include "base/vec.h"
#include "binary/elf/elf_file.h"

#define FRAME_NOTES_MAX_PADS (16 << 20)

struct frame_notes {
	/* Offsets where a stretch of code begins with a frame already up: cold parts, mostly. */
	struct idmap inner_starts;
	VEC(uint64_t) landing_pads; /* the addresses at which exceptions arrive, sorted */
};

/* What cannot be read is left out. */
void frame_notes_load(const struct elf_file *file, struct frame_notes *notes);
void frame_notes_clear(struct frame_notes *notes);

/* The index of the first landing pad at or after `address`. */
size_t frame_notes_seek_pad(const struct frame_notes *notes, uint64_t address);

/* For sorting an array of uint64_t. */
int compare_addresses(const void *a, const void *b);
