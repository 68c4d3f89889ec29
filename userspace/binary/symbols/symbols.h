/* The functions of a file, from all that names or bounds them. Immutable once loaded. */
#pragma once

#include "binary/elf/binary.h"

enum symbol_flags {
	SYMBOL_IFUNC = 1 << 0, /* a resolver, not the function itself */
	SYMBOL_GLOBAL = 1 << 1,
	SYMBOL_ALIAS = 1 << 2, /* the symbol before it has the same offset and a better name */
	SYMBOL_OLD_VERSION = 1 << 3, /* name@VERSION, not the default */
	SYMBOL_PLT = 1 << 4,	     /* a stub, named callee@plt */
	SYMBOL_NO_SIZE = 1 << 5,     /* its table gave size 0; `size` is from .eh_frame, or 0 */
	/* Its first byte serves as a return address, so it is found by the byte before that too. */
	SYMBOL_RETURNED_TO = 1 << 6,
	/* Its bounds are inferred from the instructions: good enough to name by, not to probe by.
	 */
	SYMBOL_INFERRED = 1 << 7,
};

struct symbol {
	uint64_t offset;
	uint32_t size;
	uint32_t flags;
	/* Mangled, without a version; NULL if only its bounds are known. */
	const char *name;
};

struct symbols;

/* From .symtab, .dynsym, the debug file, MiniDebugInfo, Go's tables, the PLT and .eh_frame. */
int symbols_load(struct binary *binary, struct symbols **out, struct error *error);
void symbols_free(struct symbols *symbols);
DEFINE_CLEANUP(struct symbols *, symbols_free)

/* The function that holds `offset`, by its best name. Never a neighbour. */
const struct symbol *symbols_find(const struct symbols *symbols, uint64_t offset);

/* All but the inferred ones, aliases too, sorted by offset. */
const struct symbol *symbols_all(const struct symbols *symbols, size_t *count);

/* Only exported functions have names. */
bool symbols_stripped(const struct symbols *symbols);

size_t symbols_memory(const struct symbols *symbols);
