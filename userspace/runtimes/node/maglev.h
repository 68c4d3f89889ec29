/*
 * Maglev's code has no table of positions. But each place where it can be deoptimized, a call or a
 * check, leads to an exit of its own, and the relocations of the exits do have their positions.
 */
#pragma once

#include "runtimes/node/tables.h"

/*
 * Exact for a call. Elsewhere it is what the nearest such places on either side have in common, so
 * it may lack the innermost of the inlined functions.
 */
struct node_position node_maglev_position(const struct description *code,
					  uint32_t instructions_size, uint32_t place);
