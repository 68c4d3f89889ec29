/* The name, file and lines of a code object, from the pieces that the kernel has sent. */
#pragma once

#include "runtimes/descriptions.h"

/* A str as UTF-8, for the caller to free. NULL if it has not come, or is none. */
char *python_text(const struct description_part *part);

/* The line of the instruction with this index, or 0. */
uint32_t python_code_line(const struct description *code, uint32_t instruction);
