/* Where a result goes: standard output, or a file that is replaced only if all went well. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct output {
	FILE *stream;
	const char *path;
	char *temporary;
};

/*
 * A `path` of NULL or "-" is standard output. Refuses to replace a trace, or to send binary data to
 * a terminal. These functions return an exit status, having printed any error.
 */
int output_open(struct output *output, const char *path, bool binary);

/* Gives a named file mode 0600. Call it before anything is written. */
void output_make_private(const struct output *output);

/* Whether output_open() would succeed. Changes nothing. */
int output_check(const char *path, bool binary);

/* A trace cannot go to standard output: "-" is a usage error of `command`. `path` may be NULL. */
int output_check_trace(const char *command, const char *path);

/* Keeps the file if `status` is success and all was written. */
int output_close(struct output *output, int status);
