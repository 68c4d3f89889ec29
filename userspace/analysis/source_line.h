#pragma once

#include <stdint.h>

/* The start of that line of a source file, without its indent, for the caller to free; or NULL. */
char *source_line_read(const char *path, uint32_t number);
