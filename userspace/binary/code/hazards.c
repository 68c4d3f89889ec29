#include "binary/code/hazards.h"

#include "arch/abi.h"
#include "base/text.h"
#include "binary/code/known_functions.h"
#include "binary/code/sites.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/dynamic.h"

#include <inttypes.h>

#define HAZARDS_GRAVE (HAZARD_UNWINDS | HAZARD_SWITCHES | HAZARD_UNKNOWN)
#define HAZARDS_HELD (HAZARDS_PRESENT | HAZARD_FORKS | HAZARD_SPAWNS)

static int gravity(uint32_t found)
{
	return found & HAZARDS_GRAVE ? 2 : !!(found & HAZARDS_PRESENT);
}

static void note(struct hazards *hazards, uint32_t found, const char *first, const char *second)
{
	if (gravity(found) > gravity(hazards->found))
		snprintf(hazards->reason, sizeof(hazards->reason), "%.60s %.66s", first, second);
	hazards->found |= found;
}

void hazards_merge(struct hazards *hazards, const struct hazards *other, const char *file)
{
	note(hazards, other->found, file, other->reason);
}

/* Also for a symbol that the file defines itself: it is relocated because the file uses it. */
static void note_import(void *context, const struct dynamic_relocation *relocation)
{
	if (relocation->name && relocation->type != ARCH_RELOC_ABSOLUTE)
		note(context, known_hazards(relocation->name), "uses", relocation->name);
	else if (relocation->name && !relocation->value)
		note(context, known_hazards(relocation->name), "imports", relocation->name);
}

/* The unwinder, or all of the C library, may be linked in. */
static void note_definitions(const struct symbols *defined, struct hazards *hazards)
{
	size_t count;
	const struct symbol *symbols = symbols_all(defined, &count);

	for (size_t i = 0; i < count; i++)
		if (symbols[i].name)
			note(hazards, known_hazards(symbols[i].name) & HAZARDS_HELD, "holds",
			     symbols[i].name);
}

static void note_code(struct binary *binary, struct hazards *hazards)
{
	CLEANUP(image_freep) struct image *image = NULL;
	uint64_t address;
	char place[32];

	if (image_load(binary, &image, NULL) < 0) {
		note(hazards, HAZARD_UNKNOWN, "cannot be", "decoded");
		return;
	}
	if (image->is_go) {
		note(hazards, HAZARD_SWITCHES | HAZARD_UNWINDS, "holds", "Go code");
		return;
	}
	note_definitions(image->symbols, hazards);
	address = image_find_stack_switch(image);
	if (address) {
		snprintf(place, sizeof(place), "0x%" PRIx64, image_offset(image, address));
		note(hazards, HAZARD_SWITCHES, "changes to another stack at offset", place);
	}
}

/* A coroutine library may be linked into a program that throws. */
static void note_program(struct binary *binary, struct hazards *hazards)
{
	CLEANUP(symbols_freep) struct symbols *symbols = NULL;

	if (symbols_load(binary, &symbols, NULL) == 0)
		note_definitions(symbols, hazards);
}

static bool is_c_library(const struct dynamic *dynamic)
{
	static const char *const names[] = { "libc.so",	  "libpthread.so", "libdl.so",
					     "ld-linux-", "libc.musl-",	   "linux-vdso.so" };

	for (size_t i = 0; dynamic->soname && i < ARRAY_SIZE(names); i++)
		if (text_after(dynamic->soname, names[i]))
			return true;
	return false;
}

static int find(struct binary *binary, bool thoroughly, struct hazards *hazards,
		struct error *error)
{
	CLEANUP(dynamic_freep) struct dynamic *dynamic = NULL;
	int result = dynamic_load(binary, &dynamic, error);

	if (result < 0)
		return result;
	*hazards = (struct hazards){ 0 };
	if (is_c_library(dynamic))
		return 0;
	if (!dynamic_visit_relocations(binary, note_import, hazards))
		note(hazards, HAZARD_UNKNOWN, "has damaged", "relocations");
	/* Libraries use it all the time, for futexes and thread ids. */
	if (dynamic->soname)
		hazards->found &= ~HAZARD_SYSCALLS;
	if (elf_file_section(binary->file, ".gcc_except_table"))
		note(hazards, HAZARD_UNWINDS, "has", "exception handlers");
	/* A static program imports nothing, and without its names anything may be inside. */
	if (!dynamic->needed.count && !dynamic->soname && !dynamic->interpreter &&
	    binary->file->header.e_entry)
		note(hazards, HAZARD_UNKNOWN, "is linked", "statically");
	/* Decoding is the costly part, and would take an unwinder's landing for a switch. */
	if (thoroughly && !(hazards->found & HAZARDS_GRAVE))
		note_code(binary, hazards);
	else if (!dynamic->soname && !(hazards->found & HAZARD_SWITCHES))
		note_program(binary, hazards);
	return 0;
}

int hazards_find(struct binary *binary, struct hazards *hazards, struct error *error)
{
	return find(binary, true, hazards, error);
}

int hazards_find_quickly(struct binary *binary, struct hazards *hazards, struct error *error)
{
	return find(binary, false, hazards, error);
}
