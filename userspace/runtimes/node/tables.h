/* Looks things up in the parts of a description that are tables. Any of them may be cut short. */
#pragma once

#include "runtimes/descriptions.h"

/* All count from 1, and are 0 for none. */
struct node_position {
	uint32_t character;    /* in the script */
	uint32_t inlining;     /* an entry of the code's NODE_INLININGS */
	uint32_t or_character; /* differs if it is only known to be between the two */
};

/* Of the bytecode or the optimized code at that offset. */
struct node_position node_position_at(const struct description *code, uint32_t place);

/*
 * Moves out of an inlined function, to where it is called. `function` is its index among those of
 * the code, or negative for the code's own. False if the entry is missing.
 */
bool node_leave_inlined(const struct description *code, struct node_position *position,
			int32_t *function);

/* The offset of the bytecode that baseline code runs at `place`, or NODE_NO_PLACE. */
uint32_t node_bytecode_at(const struct description *code, uint32_t place);

/* From 1, of a character that counts from 0; 0 if the script has not been scanned that far. */
uint32_t node_line_at(const struct description *script, uint32_t character);
