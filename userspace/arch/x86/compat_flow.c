#include "arch/x86/compat_flow.h"

#include "base/cleanup.h"

#include <string.h>

#define MAX_STEPS_TO_RETURN 512
#define ALL_PUSHED (8 * 8)

/* Assemblers pad with lea 0(%esi),%esi and the like. */
static bool copies_to_itself(struct frame_effect effect)
{
	return effect.kind == EFFECT_COPY && effect.to == effect.from && !effect.amount;
}

/* The register of add $constant,%register, which follows a call of get_pc_thunk; or -1. */
static int register_of_got(const uint8_t *bytes, size_t size)
{
	if (size >= 5 && bytes[0] == 0x05)
		return X86_AX;
	if (size >= 6 && bytes[0] == 0x81 && (bytes[1] & 0xf8) == 0xc0 && bytes[1] != 0xc0 + X86_SP)
		return bytes[1] & 7;
	return -1;
}

static void make_plain(struct flow_node *node, uint16_t written)
{
	node->flow = FLOW_NEXT;
	node->effect = (struct frame_effect){ .written = written, .base = X86_NO_REGISTER };
}

static void describe_call(const uint8_t *after, size_t size, struct flow_node *node)
{
	int got = register_of_got(after, size);

	if (node->target == node->position + node->length) {
		/* It only pushes its own address, for a pop to take. */
		make_plain(node, 0);
		node->effect.kind = EFFECT_PUSH;
		node->effect.from = X86_NO_REGISTER;
		node->target = NO_POSITION;
	} else if (got >= 0) {
		/* A thunk needs no aligned stack, and spares all other registers. */
		make_plain(node, 1u << unwind_register(got, true));
		node->calls_thunk = true;
	}
}

void compat_describe(const struct x86_operands *decoded, const uint8_t *bytes, size_t size,
		     struct flow_node *node)
{
	ZydisMnemonic mnemonic = decoded->instruction.mnemonic;

	/* int $0x80, and glibc's call *%gs:0x10 */
	node->is_system_call = (node->length == 2 && memcmp(bytes, "\xcd\x80", 2) == 0) ||
			       (node->length == 7 && memcmp(bytes, "\x65\xff\x15\x10\0\0", 7) == 0);
	if (node->is_system_call) {
		make_plain(node, 1u << UNWIND_REG_AX);
	} else if (copies_to_itself(node->effect)) {
		make_plain(node, 0);
		node->is_padding = true;
	} else if (node->flow == FLOW_CALL) {
		describe_call(bytes + node->length, size - node->length, node);
	} else if (node->flow == FLOW_RETURN) {
		node->effect.amount = decoded->instruction.raw.imm[0].value.u * COMPAT_SCALE;
	} else if (mnemonic == ZYDIS_MNEMONIC_PUSHAD || mnemonic == ZYDIS_MNEMONIC_POPAD) {
		node->effect.kind = EFFECT_COPY;
		node->effect.to = node->effect.from = UNWIND_REG_SP;
		node->effect.amount = mnemonic == ZYDIS_MNEMONIC_POPAD ? ALL_PUSHED : -ALL_PUSHED;
		node->effect.written &= ~(1u << UNWIND_REG_SP);
	}
}

/* On the path that takes no branch. NULL if that leads to none, or may have left the function. */
static const struct flow_node *find_return(struct flow_graph *graph, uint32_t function)
{
	const struct flow_node *node = flow_graph_node(graph, function);

	for (int left = MAX_STEPS_TO_RETURN; node && left; left--) {
		if (node->flow == FLOW_RETURN)
			return node;
		if (node->flow > FLOW_JUMP ||
		    (flow_is_call(node) && flow_graph_doubts_return(graph, node)))
			break;
		node = node->flow == FLOW_JUMP ? flow_graph_node(graph, node->target)
					       : flow_graph_next(graph, node);
	}
	return NULL;
}

void compat_find_popped_arguments(struct flow_graph *graph, size_t count)
{
	CLEANUP(idmap_clear) struct idmap known = { 0 }; /* 1 for no return, or 2 plus the amount */

	for (struct flow_node *call = graph->nodes; call < graph->nodes + count; call++) {
		uint64_t found;

		if (call->flow != FLOW_CALL || call->target == NO_POSITION || !call->callee)
			continue;
		found = idmap_get(&known, call->callee);
		if (!found) {
			const struct flow_node *ret = find_return(graph, call->target);

			found = ret ? 2 + ret->effect.amount : 1;
			idmap_set(&known, call->callee, found);
		}
		call->knows_popped = found >= 2;
		call->effect.amount = call->knows_popped ? found - 2 : 0;
	}
}

struct unwind_rule compat_unscale(struct unwind_rule rule)
{
	switch (rule.kind) {
	case UNWIND_SIGNAL:
		break;
	case UNWIND_REGISTER:
	case UNWIND_POPPED:
		rule.distance /= COMPAT_SCALE;
		break;
	case UNWIND_DEREF:
		rule.displacement /= COMPAT_SCALE;
		rule.addend /= COMPAT_SCALE;
		break;
	default:
		rule.offset /= COMPAT_SCALE;
	}
	return rule;
}
