/* What the loader reads of a file: its libraries, where to look for them, and its imports. */
#pragma once

#include "base/vec.h"
#include "binary/elf/binary.h"

#define DYNAMIC_MAX_NEEDED 4096

/* Texts are NULL where the file has none. */
struct dynamic {
	char *interpreter, *soname, *rpath, *runpath;
	VEC(char *) needed;
	uint64_t code_pages; /* that its executable segments take when mapped */
};

int dynamic_load(struct binary *binary, struct dynamic **out, struct error *error);
void dynamic_free(struct dynamic *dynamic);
DEFINE_CLEANUP(struct dynamic *, dynamic_free)

struct dynamic_relocation {
	uint64_t slot; /* an address */
	uint32_t type;
	int64_t addend;
	const char *name; /* of the symbol, or NULL; valid during the visit */
	uint64_t value;	  /* of the symbol, or 0 if it is imported */
	bool is_resolver;
};

/*
 * Visits the relocations that the loader applies, found as the loader finds them, or in a static
 * program by their sections. False if some could not be read.
 */
bool dynamic_visit_relocations(struct binary *binary,
			       void (*visit)(void *context, const struct dynamic_relocation *),
			       void *context);
