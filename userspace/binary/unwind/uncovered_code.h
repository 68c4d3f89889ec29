/* The bytes of a file's code that no unwind rule covers yet. Private to binary/. */
#pragma once

#include "base/vec.h"
#include "binary/elf/elf_file.h"

#define NO_POSITION UINT32_MAX

struct code_range {
	uint32_t offset, size;
};

typedef VEC(struct code_range) code_ranges;

/* The executable sections, or segments if there are no sections. Sorted, and none overlaps. */
void code_ranges_of_file(const struct elf_file *file, code_ranges *ranges);

/* Takes `covered` out of `ranges`, and leaves out the gaps that only align what follows them. */
void code_ranges_subtract(code_ranges *ranges, code_ranges *covered);

uint64_t code_ranges_size(const code_ranges *ranges);

/* A position is an index into the bytes of all gaps, which lie end to end. */
struct code_gap {
	uint32_t position, size;
	uint32_t offset;
	uint64_t address;
};

struct uncovered_code {
	VEC(struct code_gap) gaps; /* by address */
	VEC(uint8_t) bytes;
	code_ranges of_runtimes; /* those with GAP_RUNTIME, which are not among `gaps` */
	bool is_compat;
};

/* What cannot be read is left out. */
void uncovered_code_read(const struct elf_file *file, const code_ranges *ranges,
			 struct uncovered_code *code);
void uncovered_code_clear(struct uncovered_code *code);

/* NO_POSITION if the address is in no gap. */
uint32_t uncovered_code_position(const struct uncovered_code *code, uint64_t address);
const struct code_gap *uncovered_code_gap(const struct uncovered_code *code, uint32_t position);

enum gap_content {
	GAP_NO_CODE, /* padding or data */
	GAP_FUNCTIONS,
	GAP_RUNTIME, /* code that keeps frame pointers, but not to the calling convention */
};

/* Of the architecture. */
enum gap_content gap_content_of(const uint8_t *bytes, size_t size, bool is_compat);
