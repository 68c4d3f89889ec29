/*
 * The table that Go's runtime keeps of its own functions (.gopclntab), as Go 1.18 and later write
 * it. Stripping cannot remove it. Private to binary/.
 */
#pragma once

#include "binary/elf/cursor.h"
#include "binary/elf/elf_file.h"

enum go_function_flags {
	GO_TOP_FRAME = 1 << 0,
	GO_WRITES_SP = 1 << 1, /* by an amount that its table of frame sizes does not show */
	GO_ASSEMBLY = 1 << 2,
};

struct go_table {
	struct blob names, units, files, values, functions;
	struct blob function_data; /* only after go_table_load_inlines() */
	uint64_t function_data_address;
	uint32_t text_offset, text_size;
	size_t count;
	bool has_start_lines; /* Go 1.20 and later */
};

struct go_function {
	const char *name;
	uint32_t offset, size; /* the size includes padding */
	uint32_t unit, start_line, flags;
	/* Positions of value tables, or 0. */
	uint32_t frame_sizes, files, lines, inline_indexes;
	uint32_t inline_tree; /* a position in function_data, or UINT32_MAX */
};

/* Goes through a value table. `value` holds from `start` to `end` bytes into the function. */
struct go_values {
	struct byte_cursor cursor;
	uint32_t start, end, limit;
	int32_t value;
};

/* False if the file has no such table. The first looks only at its sections. */
bool go_table_may_exist(const struct elf_file *file);
bool go_table_load(const struct elf_file *file, struct go_table *table);
void go_table_load_inlines(const struct elf_file *file, struct go_table *table);
void go_table_clear(struct go_table *table);
size_t go_table_memory(const struct go_table *table);

/* By index, in the order of their offsets. False for one that is damaged. */
bool go_table_function(const struct go_table *table, size_t index, struct go_function *function);
bool go_table_find(const struct go_table *table, uint64_t offset, struct go_function *function);

/* NULL unless a name starts at `position`. */
const char *go_table_name(const struct go_table *table, uint32_t position);

struct go_values go_values_begin(const struct go_table *table, const struct go_function *function,
				 uint32_t position);
bool go_values_next(struct go_values *values);

/* The runtime passes the first byte of a few functions off as a return address. */
bool go_is_returned_to(const struct go_function *function);

/* Without padding; 0 for a function of C, which has an entry but no tables. */
uint32_t go_code_size(const struct go_table *table, const struct go_function *function);
