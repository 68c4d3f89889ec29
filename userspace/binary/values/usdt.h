/*
 * The USDT probes of a file. Each place where a program has one is a `nop`, with a note in
 * .note.stapsdt that gives its names, where its arguments are at that moment, and the address of a
 * counter, its semaphore, by which the program can tell that somebody is watching.
 */
#pragma once

#include "base/intern.h"
#include "binary/symbols/symbols.h"
#include "binary/values/recipe.h"

#define USDT_MAX_SITES 100000
#define USDT_MAX_ARGUMENTS 12
#define USDT_MAX_TEXT 1024 /* of a name, or of all of a site's operands */

struct usdt_argument {
	struct value_path path; /* with no bits if the operand is not understood */
	enum value_format format;
	uint8_t size;
};

struct usdt_site {
	/* Named usdt:PROVIDER:NAME. The sites of one probe all have the first one's offset here. */
	struct symbol symbol;
	uint64_t offset;
	uint64_t semaphore; /* its offset in the file, or 0 */
	const char *skip;   /* why it can have no probe; or NULL */
	VEC(struct usdt_argument) arguments;
};

struct usdt_notes {
	VEC(struct usdt_site) sites; /* by offset, and no two with the same */
	struct intern names;
};

/* A file that has none gives an empty list. */
int usdt_notes_load(struct binary *binary, struct usdt_notes **out, struct error *error);
void usdt_notes_free(struct usdt_notes *notes);
DEFINE_CLEANUP(struct usdt_notes *, usdt_notes_free)
size_t usdt_notes_memory(const struct usdt_notes *notes);

/* Each architecture implements the rest. */

/* An operand of the assembler, such as "-8(%rbp)" or "count+4(%rip)". */
struct usdt_operand {
	struct value_path path;
	bool in_memory;			/* `path` is its address */
	char symbol[USDT_MAX_TEXT + 1]; /* its distance from the probe is to be added; or "" */
};

bool usdt_operand_parse(const char *text, struct usdt_operand *out);
bool usdt_is_nop(const uint8_t *code, size_t size);
