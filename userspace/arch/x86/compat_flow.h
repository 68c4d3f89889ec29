/*
 * What following i386 code takes beyond following x86-64 code.
 *
 * Every distance on its stack is doubled as it is read from an instruction. A word then has 8 bytes
 * as in 64-bit code, and the same reasoning serves for both. The rules are halved at the end.
 */
#pragma once

#include "arch/x86/flow_graph.h"

#define COMPAT_SCALE 2

/* Corrects a node for i386's idioms. `bytes` starts at the instruction, and ends with the gap. */
void compat_describe(const struct x86_operands *decoded, const uint8_t *bytes, size_t size,
		     struct flow_node *node);

/* Tells each of the first `count` nodes that is a direct call what its callee pops. */
void compat_find_popped_arguments(struct flow_graph *graph, size_t count);

struct unwind_rule compat_unscale(struct unwind_rule rule);
