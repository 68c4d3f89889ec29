/* Gathering candidates for a file's functions from each place that has any. Private to binary/. */
#pragma once

#include "base/vec.h"
#include "binary/elf/elf_file.h"
#include "binary/symbols/symbols.h"

#define SYMBOLS_MAX_COUNT (8 << 20)
#define SYMBOLS_MAX_NAME (64 << 10)
#define SYMBOLS_MAX_TEXT (1 << 30)

struct candidate {
	uint32_t offset, size;
	const char *name; /* not terminated at `length`; may be NULL */
	uint32_t length;
	uint16_t flags; /* enum symbol_flags */
	bool is_weak;
	bool is_label; /* it has no type, so it may be a mere place in a function */
};

struct candidates {
	const struct elf_file *file; /* the one that is mapped */
	VEC(struct candidate) all;
	VEC(struct blob) texts; /* that the names point into */
	size_t text_size;
	int failure; /* the first that was not just a missing table */
};

void candidates_clear(struct candidates *candidates);

/* From the .symtab of the file or of one of its debug files. False if there is none. */
bool candidates_add_symtab(struct candidates *candidates, const struct elf_file *source);

/* False if the file has no Go in it. */
bool candidates_add_go(struct candidates *candidates);

/* The exported functions, and then the PLT, whose stubs take their names from all before. */
void candidates_add_dynamic(struct candidates *candidates);
