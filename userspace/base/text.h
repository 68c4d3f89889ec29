/* Strings, and making untrusted ones safe to show. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline bool streq(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL if it does not start so. */
static inline const char *text_after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);

	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static inline const char *path_base(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

/* "ENOENT", for any errno that a system call can end with; "errno 700" if it has no name. */
struct errno_text {
	char text[24];
};

struct errno_text errno_text(unsigned int code);

bool text_ends_with(const char *text, const char *suffix);

/* `globs` end with NULL. */
bool text_matches_any(const char *const *globs, const char *text);

/* The length of the well-formed UTF-8 character at `text`, or 0. */
size_t utf8_decode(const char *text, uint32_t *code_point);

/*
 * Valid UTF-8 on one line that no terminal acts on: control characters, direction overrides and
 * ill-formed bytes become \xNN. Escaping twice changes nothing more. The first cuts what does not
 * fit; the second allocates.
 */
void text_escape_into(char *out, size_t size, const char *text);
char *text_escape(const char *text);

/* Escapes only ill-formed bytes, for formats that can carry any character. Allocates. */
char *text_make_valid(const char *text);

/* Whether a terminal would act on it, or reorder text around it. */
bool unicode_is_control(uint32_t c);

/* Edits that turn one into the other, a swap counting as one; SIZE_MAX past 255 bytes. */
size_t text_distance(const char *a, const char *b);

/* Finds the known word that is nearest to a mistyped one. Start with only `typed` set. */
struct suggestion {
	const char *typed;
	const char *best; /* NULL if nothing is near */
	size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *known);
