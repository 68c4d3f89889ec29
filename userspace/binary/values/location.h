/* Where a parameter is as its function is entered, by DWARF. Private to binary/. */
#pragma once

#include "binary/code/prologue.h"

#include <elfutils/libdw.h>

#define LOCATION_MAX_PIECES 16

/* Some bytes of an object: a struct may come in several registers. */
struct piece {
	uint64_t start, size;
	struct value_path path;
	bool in_memory; /* `path` gives their address, and not themselves */
};

/* Bytes that are in no piece cannot be read. */
struct location {
	struct piece pieces[LOCATION_MAX_PIECES];
	size_t count;
};

struct function_entry {
	Dwarf_Die die;
	struct type_index *types;
	struct code *code;
	uint64_t offset, address;
	struct prologue prologue;
	bool is_go;
};

struct location location_of_parameter(struct function_entry *function, Dwarf_Die *parameter,
				      Dwarf_Die *type);

/* Of an object in memory, and of one that is what a path gives. */
struct location location_at(struct value_path address);
struct location location_in(struct value_path value);

/* Both give a path with no bits if there is no way to it. */
struct value_path location_read(const struct location *location, uint64_t offset, uint64_t size);
struct value_path location_address(const struct location *location, uint64_t offset);
