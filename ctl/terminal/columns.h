/* Text as a terminal shows it: how many columns it takes, and shortening it to fewer. */
#pragma once

#include <stddef.h>

enum column_kind {
	COLUMN_FIXED,  /* left-aligned, never shortened */
	COLUMN_NUMBER, /* right-aligned, never shortened */
	COLUMN_TEXT,   /* loses its end if space is short */
	COLUMN_PATH,   /* loses its start */
	COLUMN_SYMBOL, /* loses parameters and template arguments first */
};

/* The columns that escaped text takes. */
int text_width(const char *text);

/* The bytes at the start of escaped text that take no more than `width` columns. */
size_t text_fit(const char *text, int width);

/* Escaped text in at most `width` columns, shortened as `kind` says. The caller frees it. */
char *text_shorten(const char *text, enum column_kind kind, int width);
