/* Talking to the user: messages on standard error, colour, and the width of text. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"
#include "ctl/terminal/columns.h"

#include <stdbool.h>

/* One line on standard error, with control characters escaped. An error returns EXIT_FAILURE. */
PRINTF_LIKE(1, 2) int print_error(const char *format, ...);
PRINTF_LIKE(1, 2) void print_warning(const char *format, ...);

/* Passes the library's warnings to print_warning(). */
extern const struct notifier warning_printer;

/* A line on standard error that replaces the last, if that is a terminal. */
PRINTF_LIKE(1, 2) void status_line_show(const char *format, ...);
void status_line_clear(void);

enum style {
	STYLE_PLAIN,
	STYLE_BOLD,
	STYLE_DIM,
	STYLE_RED,
	STYLE_GREEN,
	STYLE_YELLOW,
	STYLE_BLUE,
	STYLE_REVERSE,
};

/* The escape sequence, or "" unless `stream` is a terminal and the user wants colour. */
const char *style(FILE *stream, enum style which);

/* A terminal that understands cursor movement. */
bool terminal_is_smart(FILE *stream);

/* Columns; INT_MAX if `stream` is not a terminal, so that nothing is cut from a pipe. */
int terminal_width(FILE *stream);
