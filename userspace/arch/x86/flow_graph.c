#include "arch/x86/flow_graph.h"

#include "arch/x86/compat_flow.h"
#include "base/macros.h"

#define MAX_PADDING 64 /* instructions in a row */

/* How the calls of one function are followed, as two counts in an idmap's value. */
#define FOLLOWED_BY_CODE 1
#define FOLLOWED_BY_FUNCTION (UINT64_C(1) << 32)

static enum flow flow_of(const ZydisDecodedInstruction *raw)
{
	bool is_direct = raw->raw.imm[0].is_relative;

	switch (raw->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		return is_direct ? FLOW_CALL : FLOW_CALL_INDIRECT;
	case ZYDIS_MNEMONIC_JMP:
		return is_direct ? FLOW_JUMP : FLOW_JUMP_INDIRECT;
	case ZYDIS_MNEMONIC_RET:
		return FLOW_RETURN;
	case ZYDIS_MNEMONIC_INT3:
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		return FLOW_TRAP;
	default:
		return is_direct ? FLOW_BRANCH : FLOW_NEXT;
	}
}

static void describe(const struct flow_graph *graph, const struct x86_operands *decoded,
		     uint64_t address, struct flow_node *node)
{
	const ZydisDecodedInstruction *raw = &decoded->instruction;
	const ZydisDecodedOperand *first = &decoded->operands[0];
	uint64_t next = address + raw->length;

	node->length = raw->length;
	node->flow = flow_of(raw);
	node->is_padding =
		raw->mnemonic == ZYDIS_MNEMONIC_NOP || raw->mnemonic == ZYDIS_MNEMONIC_INT3;
	node->is_system_call = raw->mnemonic == ZYDIS_MNEMONIC_SYSCALL;
	node->condition = raw->mnemonic == ZYDIS_MNEMONIC_JZ	? CONDITION_EQUAL
			  : raw->mnemonic == ZYDIS_MNEMONIC_JNZ ? CONDITION_NOT_EQUAL
								: CONDITION_OTHER;
	node->effect = node->is_padding ? (struct frame_effect){ .base = X86_NO_REGISTER }
					: frame_effect_of(decoded);
	if (raw->raw.imm[0].is_relative) {
		node->callee = next + raw->raw.imm[0].value.s;
		node->target = uncovered_code_position(graph->code, node->callee);
	} else if (node->flow == FLOW_CALL_INDIRECT && first->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		   first->mem.base == ZYDIS_REGISTER_RIP) {
		node->callee = next + first->mem.disp.value;
	}
}

struct flow_node *flow_graph_node(struct flow_graph *graph, uint32_t position)
{
	const struct code_gap *gap;
	struct x86_operands decoded;
	struct flow_node *node;
	uint32_t within;

	if (position >= graph->code->bytes.count)
		return NULL;
	if (graph->node_at[position])
		return &graph->nodes[graph->node_at[position] - 1];
	gap = uncovered_code_gap(graph->code, position);
	within = position - gap->position;
	if (graph->node_count == graph->node_capacity ||
	    !x86_decode_operands(&graph->decoder, graph->code->bytes.items + position,
				 gap->size - within, &decoded) ||
	    x86_is_unfit_for_programs(&decoded.instruction))
		return NULL;
	node = &graph->nodes[graph->node_count++];
	*node = (struct flow_node){ .position = position, .target = NO_POSITION };
	describe(graph, &decoded, gap->address + within, node);
	if (graph->code->is_compat)
		compat_describe(&decoded, graph->code->bytes.items + position, gap->size - within,
				node);
	node->is_last = within + node->length == gap->size;
	graph->node_at[position] = graph->node_count;
	return node;
}

struct flow_node *flow_graph_next(struct flow_graph *graph, const struct flow_node *node)
{
	return node->is_last ? NULL : flow_graph_node(graph, node->position + node->length);
}

struct flow_node *flow_graph_next_code(struct flow_graph *graph, const struct flow_node *node)
{
	struct flow_node *next = flow_graph_next(graph, node);

	for (int left = MAX_PADDING; next && next->is_padding && left; left--) {
		if (graph->marks[next->position] & (MARK_CALLED | MARK_JUMPED_TO))
			break;
		next = flow_graph_next(graph, next);
	}
	return next;
}

static void decode_all(struct flow_graph *graph)
{
	const uint8_t *bytes = graph->code->bytes.items;

	for (uint32_t position = 0; position < graph->code->bytes.count;) {
		/* Linkers fill with zeros, and an odd number of them would hide what follows. */
		const struct flow_node *node =
			bytes[position] ||
					(position + 1 < graph->code->bytes.count &&
					 bytes[position + 1] && (!position || bytes[position - 1]))
				? flow_graph_node(graph, position)
				: NULL;

		position += node ? node->length : 1;
		if (node && node->target != NO_POSITION)
			graph->marks[node->target] |= node->flow == FLOW_CALL || node->calls_thunk
							      ? MARK_CALLED
							      : MARK_JUMPED_TO;
	}
}

/* `count` nodes are in the order of their positions. */
static void mark_far_jumps(struct flow_graph *graph, size_t count)
{
	uint32_t start = 0, end = 0;

	for (const struct flow_node *node = graph->nodes; node < graph->nodes + count; node++) {
		if (node->position >= end) {
			start = end;
			for (end = node->position + 1;
			     end < graph->code->bytes.count && !(graph->marks[end] & MARK_CALLED);)
				end++;
		}
		if (node->flow != FLOW_CALL && !node->calls_thunk && node->target != NO_POSITION &&
		    (node->target < start || node->target >= end))
			graph->marks[node->target] |= MARK_JUMPED_TO_FROM_AFAR;
	}
}

static void count_what_follows_calls(struct flow_graph *graph, size_t count)
{
	for (const struct flow_node *node = graph->nodes; node < graph->nodes + count; node++) {
		const struct flow_node *next;
		uint64_t evidence;
		uint8_t marks;

		if (!flow_is_call(node) || !node->callee)
			continue;
		next = flow_graph_next_code(graph, node);
		marks = next ? graph->marks[next->position] : MARK_CALLED;
		if (marks == MARK_JUMPED_TO)
			continue;
		/* Unoptimised code may have one nop after any call. */
		evidence = marks || next->position - node->position > node->length + 1u
				   ? FOLLOWED_BY_FUNCTION
				   : FOLLOWED_BY_CODE;
		idmap_set(&graph->callees, node->callee,
			  idmap_get(&graph->callees, node->callee) + evidence);
	}
}

bool flow_graph_doubts_return(const struct flow_graph *graph, const struct flow_node *call)
{
	uint64_t counts = idmap_get(&graph->callees, call->callee);

	return counts / FOLLOWED_BY_FUNCTION * 8 > counts % FOLLOWED_BY_FUNCTION;
}

bool flow_graph_build(struct flow_graph *graph, const struct uncovered_code *code)
{
	size_t size = code->bytes.count, count;

	*graph = (struct flow_graph){ .code = code, .node_capacity = MIN(size, FLOW_MAX_NODES) };
	graph->alignment = FRAME_ALIGNMENT * (code->is_compat ? COMPAT_SCALE : 1);
	x86_decoder_init_for(&graph->decoder, code->is_compat);
	/* Not xcalloc(): under a memory cap, one file goes without and the capture goes on. */
	graph->nodes = reallocarray(NULL, graph->node_capacity + 1, sizeof(*graph->nodes));
	graph->node_at = calloc(size + 1, sizeof(*graph->node_at));
	graph->marks = calloc(size + 1, sizeof(*graph->marks));
	if (!graph->nodes || !graph->node_at || !graph->marks)
		return false;
	decode_all(graph);
	count = graph->node_count;
	mark_far_jumps(graph, count);
	count_what_follows_calls(graph, count);
	if (code->is_compat)
		compat_find_popped_arguments(graph, count);
	return true;
}

void flow_graph_clear(struct flow_graph *graph)
{
	free(graph->nodes);
	free(graph->node_at);
	free(graph->marks);
	idmap_clear(&graph->callees);
}
