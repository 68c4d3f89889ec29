/*
 * The records of .eh_frame, indexed by the code that they cover; or those of .debug_frame, whose
 * format differs in a few fields. Private to binary/.
 */
#pragma once

#include "base/vec.h"
#include "binary/elf/cursor.h"
#include "binary/elf/elf_file.h"

#define EH_FRAME_MAX_FUNCTIONS (8 << 20)
/* A look-up runs the instructions of one FDE and its CIE, so these bound its time. */
#define EH_FRAME_MAX_FDE_SIZE (1 << 20)
#define EH_FRAME_MAX_CIE_SIZE 1024

struct fde_range {
	uint32_t offset, size; /* of the code */
	uint32_t position;     /* of the FDE in the section */
};

struct eh_frame {
	struct blob section;
	uint64_t address;
	bool is_debug_frame, is_compat;
	VEC(struct fde_range) ranges; /* sorted, and none overlaps another */
};

struct cie {
	struct byte_cursor instructions;
	uint64_t code_factor;
	int64_t data_factor;
	uint8_t pointer_encoding, lsda_encoding;
	bool has_augmentation_data;
	bool is_signal_frame, is_compat;
};

struct fde {
	struct cie cie;
	struct byte_cursor instructions;
	uint64_t address, size;
	uint64_t bias; /* from where its instructions are in memory to their address */
	uint64_t lsda; /* the address of its table of exception handlers, or 0 */
};

/* A file that has none gives an empty one. Damaged records are left out. */
int eh_frame_load(const struct elf_file *file, struct eh_frame *frame, struct error *error);
void eh_frame_clear(struct eh_frame *frame);

/* Leaves it empty if the file has none that can be read. */
void debug_frame_load(const struct elf_file *file, struct eh_frame *frame);

/* The index of the first range that ends after `offset`. */
size_t eh_frame_seek(const struct eh_frame *frame, uint64_t offset);
const struct fde_range *eh_frame_find(const struct eh_frame *frame, uint64_t offset);

/* `range` is one of the frame's, so it is known to parse. */
struct fde eh_frame_fde(const struct eh_frame *frame, const struct fde_range *range);

/* Takes an address from among the FDE's instructions. */
uint64_t fde_read_address(const struct fde *fde, struct byte_cursor *code);
