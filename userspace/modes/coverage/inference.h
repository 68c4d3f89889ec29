/*
 * Spares blocks their own probes, since every process that maps a file pays for each probe in it.
 *
 * A probe on a conditional jump sees that its block ran, and by the flags which block runs next. A
 * silent block with one way out shows that the next one runs. So a block needs no probe if all ways
 * into it are watched like that. No conclusion reaches past an instruction that can fault or wait,
 * so each holds wherever a thread stops.
 */
#pragma once

#include "binary/code/blocks.h"
#include "modes/coverage/sites.h"

/* `sites` has one for each block of a function, and each has a probe at its start so far. */
void inference_plan(const code_block_list *blocks, struct site *sites);
