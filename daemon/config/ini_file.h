/*
 * Reads an INI file as people save them: with a byte-order mark, in UTF-16, with any line ends,
 * letter case and spacing, with quotes and comments, and with _ for -.
 */
#pragma once

#include "base/error.h"

#define INI_FILE_MAX_SIZE (1 << 20)
#define INI_FILE_MAX_LINE 8192

struct ini_entry {
	unsigned line;
	const char *section; /* its first word, in lower case */
	const char *subject; /* the rest of it, or "" */
	const char *key;     /* in lower case, with - for _; NULL where a section begins */
	const char *value;   /* NULL if there is no = */
};

typedef int ini_entry_handler(void *context, const struct ini_entry *entry, struct error *error);

/* Stops at the first error, its own or the handler's, and puts "NAME:LINE: " before it. */
int ini_file_parse(const char *name, const char *data, size_t size, ini_entry_handler *handler,
		   void *context, struct error *error);
