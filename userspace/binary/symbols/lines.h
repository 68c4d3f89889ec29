/* Source lines and inline frames, from DWARF or Go's tables. For one thread at a time. */
#pragma once

#include "binary/elf/binary.h"

#define LINES_MAX_INLINE 64

struct source_frame {
	const char *function; /* mangled if DWARF has that; NULL if unknown */
	const char *file;     /* NULL if unknown */
	uint32_t line;
};

struct lines;

/* False if lines_load() is sure to find none. Reads no table. */
bool lines_may_exist(struct binary *binary);

/* -ENODATA if the file has no line information. */
int lines_load(struct binary *binary, struct lines **out, struct error *error);

/* The same from DWARF alone, in Go too, and with what binary/values/signature.h needs. */
int lines_load_with_parameters(struct binary *binary, struct lines **out, struct error *error);

void lines_free(struct lines *lines);
DEFINE_CLEANUP(struct lines *, lines_free)

/*
 * The frames at `offset`, innermost first: all but the last are inlined. Returns how many, 0 if
 * nothing is known. The texts are valid until the next call.
 */
size_t lines_find(struct lines *lines, uint64_t offset,
		  struct source_frame frames[LINES_MAX_INLINE]);

/* Where the function that starts at `offset` is declared. */
bool lines_find_declaration(struct lines *lines, uint64_t offset, struct source_frame *frame);

struct line_row {
	uint64_t offset, size;
	const char *file;
	uint32_t line;
	bool is_statement;
};

/* Visits every row of the line tables. */
void lines_visit(struct lines *lines, void (*visit)(void *context, const struct line_row *row),
		 void *context);

size_t lines_memory(const struct lines *lines);
