/* Warnings that many stacks are partial, unnamed or lack frames, with the cause and the remedy. */
#pragma once

#include "analysis/source.h"

/* After the passes of a source that `counts_stacks`. */
void stack_advice_print(struct source *source);

/*
 * Reads the trace for this alone: of a large one only the start, so that nobody has to wait. Leaves
 * out the trace's notices, which whoever recorded it has just seen.
 */
void stack_advice_print_for_file(const char *path);
