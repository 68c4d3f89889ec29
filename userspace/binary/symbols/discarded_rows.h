/*
 * A function that the linker discards keeps its line rows, which then start at an address such as
 * 0 and may reach over live code. libdw sorts all rows of a unit together, and so mixes them up.
 */
#pragma once

#include "binary/elf/elf_file.h"

/* Rewrites .debug_line so that each sequence that starts outside the code lies far above it. */
void discarded_rows_move_away(struct blob *debug_line, const struct elf_file *layout);
