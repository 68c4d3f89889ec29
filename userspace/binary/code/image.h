/*
 * A file's code and constants as they lie in memory, and what its global offset table will hold.
 * Unlike the rest of binary/, it speaks in the file's addresses, as instructions do. Immutable.
 */
#pragma once

#include "base/idmap.h"
#include "base/intern.h"
#include "binary/code/frame_notes.h"
#include "binary/symbols/symbols.h"

#define IMAGE_MAX_BYTES (UINT64_C(2) << 30)
#define IMAGE_MAX_AREAS 1024

struct image_area {
	uint64_t address, offset, size;
	uint8_t *bytes;
	bool is_code;
};

/* What the loader will put in a slot of the global offset table. */
struct image_slot {
	const char *name; /* of the symbol, or NULL */
	uint64_t address; /* of the definition in this file, or 0 */
	bool is_resolver; /* that is an IFUNC's resolver */
};

struct image {
	VEC(struct image_area) areas;
	struct symbols *symbols;
	struct frame_notes notes;
	uint64_t entry_point;
	bool is_go;
	bool is_fixed; /* not position-independent */
	VEC(struct image_slot) slots;
	struct idmap slot_numbers; /* address to index + 1 */
	struct intern names;
	_Atomic int64_t *decode_budget; /* bytes; the one thing that changes */
	const _Atomic bool *abandoned;	/* optional: nothing is decoded once it is set */
};

int image_load(struct binary *binary, struct image **out, struct error *error);
void image_free(struct image *image);
DEFINE_CLEANUP(struct image *, image_free)

size_t image_memory(const struct image *image);

const struct image_area *image_area(const struct image *image, uint64_t address);

/* NULL unless all `size` bytes are there. */
const uint8_t *image_bytes(const struct image *image, uint64_t address, uint64_t size);

/* Both are for code only, and give 0 elsewhere: the ELF header is at offset 0. */
uint64_t image_address(const struct image *image, uint64_t offset);
uint64_t image_offset(const struct image *image, uint64_t address);

/* The function that holds `address`, or NULL; `start` gets its first address. */
const struct symbol *image_function(const struct image *image, uint64_t address, uint64_t *start);

/*
 * False once the code has been decoded many times over, which takes functions that were made to
 * overlap. Any thread may call.
 */
bool image_may_decode(const struct image *image, uint64_t size);

const struct image_slot *image_slot(const struct image *image, uint64_t address);

/* Whether it is a part that the compiler split off: foo.cold, or unnamed and inside a frame. */
bool image_is_part(const struct image *image, const struct symbol *symbol);
