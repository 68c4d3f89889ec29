/* The name, file and lines of a code object, from the pieces that the kernel has sent. */
#pragma once

#include "runtimes/descriptions.h"

/* The line of the instruction with this index, or 0. */
uint32_t python_code_line(const struct description *code, uint32_t instruction);
