/*
 * A command line as a trace stores it: one text, in which a separator ends each argument. One that
 * was cut lacks the last separator.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* From arguments that each end in a NUL, of which at most `limit` bytes are kept. Allocates. */
char *command_line_pack(const char *arguments, size_t size, size_t limit);

/* The next argument, for the caller to free, or NULL after the last. Advances `*command`. */
char *command_line_take(const char **command);

bool command_line_is_cut(const char *command);

/* As a shell would read it, with "..." behind one that was cut. Allocates. */
char *command_line_text(const char *command);
