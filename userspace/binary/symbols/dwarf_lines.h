/* What lines.h offers, from DWARF. Private to binary/. */
#pragma once

#include "binary/symbols/lines.h"

#include <elfutils/libdw.h>

struct dwarf_lines;

/* NULL if they have none. */
struct dwarf_lines *lines_dwarf(const struct lines *lines);

int dwarf_lines_load(struct binary *binary, bool with_locations, struct dwarf_lines **out,
		     struct error *error);
void dwarf_lines_free(struct dwarf_lines *lines);
DEFINE_CLEANUP(struct dwarf_lines *, dwarf_lines_free)

size_t dwarf_lines_find(struct dwarf_lines *lines, uint64_t offset,
			struct source_frame frames[LINES_MAX_INLINE]);
bool dwarf_lines_find_declaration(struct dwarf_lines *lines, uint64_t offset,
				  struct source_frame *frame);
void dwarf_lines_visit(struct dwarf_lines *lines,
		       void (*visit)(void *context, const struct line_row *row), void *context);
size_t dwarf_lines_memory(const struct dwarf_lines *lines);

/* The entry of the function that starts at `offset`, and its address in the file. */
bool dwarf_lines_find_function(struct dwarf_lines *lines, uint64_t offset, Dwarf_Die *die,
			       uint64_t *address);
Dwarf *dwarf_lines_handle(const struct dwarf_lines *lines);
