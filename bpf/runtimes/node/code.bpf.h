/*
 * Finds the code that a frame runs, and describes it. A function's own pointer to its code will not
 * do: it has moved on if the function has been compiled again, and never leads to the code of a
 * loop that was replaced on the stack. So the instructions' header is sought, backwards from the
 * pc.
 */
#pragma once

#include "bpf/runtimes/node/function.bpf.h"

#define NODE_ALIGNMENT 64 /* of the first instruction, which follows the header */
#define NODE_STREAM_CODE 8
#define NODE_CODE_START 40
#define NODE_CODE_SIZE 64
#define NODE_CODE_KIND_MASK 15
#define NODE_BYTECODE_HEAD 40
#define NODE_DEOPT_INLINED_COUNT 24
#define NODE_DEOPT_SIZE 96
#define NODE_WRAPPER_SHARED 8
#define NODE_SHARED_BASELINE_CODE 8
#define NODE_WEAK_BIT 2
#define NODE_MAX_INLINED 256

enum {
	NODE_TIER_BASELINE,
	NODE_TIER_MAGLEV,
	NODE_TIER_TURBOFAN
};

static __always_inline __u16 *node_start_guess(struct node_scratch *scratch)
{
	return &scratch->starts[runtime_mix(0, scratch->pc / NODE_ALIGNMENT) % NODE_KNOWN_STARTS];
}

/* Looks for the code of `pc`, at most `reach` bytes back. */
static __always_inline void node_seek_code(struct node_scratch *scratch, __u64 reach)
{
	__u64 nearest = scratch->pc & -NODE_ALIGNMENT;

	scratch->search_end = nearest - reach;
	scratch->start = nearest - (__u64)*node_start_guess(scratch) * NODE_ALIGNMENT;
	scratch->start_is_guess = true;
	scratch->state = NODE_AT_CANDIDATE;
}

/*
 * Names the frame by the function in it. If the thread is in other code, which has no frame of its
 * own, the frame is looked at again as that of a caller.
 */
static __always_inline void node_use_function(struct node_loop *loop, enum node_state next)
{
	struct node_scratch *scratch = loop->scratch;

	scratch->state = NODE_FRAME_DONE;
	if (!scratch->is_script)
		return;
	scratch->shared = scratch->frame_shared;
	scratch->after_function = next;
	scratch->state = NODE_AT_FUNCTION;
}

/* The pc is of no use. Whatever the frame is, it is not the one of the code there. */
static __always_inline void node_disown_code(struct node_loop *loop)
{
	struct node_scratch *scratch = loop->scratch;

	scratch->is_frameless = scratch->is_innermost;
	if (scratch->is_frameless)
		scratch->state = NODE_FRAME_DONE;
	else
		node_use_function(loop, NODE_AT_UNOPTIMIZED);
}

/* Until baseline code has made its frame, only a register has its function. */
static __always_inline bool node_use_callee(struct node_loop *loop, __u64 code)
{
	struct node_scratch *scratch = loop->scratch;

	scratch->shared = node_member(loop, loop->walk->registers.value[UNWIND_REG_V8_FUNCTION],
				      scratch->process.layout.function_shared);
	if (node_member(loop, scratch->shared, NODE_SHARED_BASELINE_CODE) != code)
		return false;
	scratch->is_frameless = true;
	scratch->after_function = NODE_AT_UNOPTIMIZED;
	scratch->state = NODE_AT_FUNCTION;
	return true;
}

/* 0 only for a word that may point to an object. */
static __always_inline __u64 node_faults(__u64 word)
{
	return ((word - 1) & ~0x7ffffffffff8ULL) | (((word >> 32) - 1) >> 32);
}

/* Looks through the chunk that has the header for `start`, from there down. */
static __always_inline void node_search(struct node_loop *loop, struct node_scratch *scratch)
{
	__u8 *bytes = loop->walk->describer.pieces[1].bytes;
	__u64 size = scratch->process.layout.stream_size, header = scratch->start - size;
	__u64 base = header & -NODE_CHUNK, first = (NODE_ALIGNMENT - size) & 0x30;

	if (scratch->start < scratch->search_end ||
	    runtime_read(loop->task, bytes, NODE_CHUNK, base)) {
		scratch->may_lack_inlined = !scratch->is_innermost && !scratch->is_guess;
		node_disown_code(loop);
		return;
	}
	NODE_NO_UNROLLING
	for (__u32 left = NODE_CHUNK / NODE_ALIGNMENT; left && scratch->start > base; left--) {
		const __u64 *words =
			(const __u64 *)(bytes + first +
					((scratch->start - 1) & (NODE_CHUNK - NODE_ALIGNMENT)));

		if (!(node_faults(words[0]) | node_faults(words[1]))) {
			scratch->state = NODE_AT_CANDIDATE;
			return;
		}
		scratch->start -= NODE_ALIGNMENT;
	}
}
NODE_STEP(node_search)

/* Whether instructions begin at `start` is told by their Code object, which points back. */
static __always_inline void node_at_candidate(struct node_loop *loop, struct node_scratch *scratch)
{
	const struct node_layout *layout = &scratch->process.layout;
	__u64 code = node_word(loop, scratch->start - layout->stream_size + NODE_STREAM_CODE);
	__u64 offset = scratch->pc - scratch->start;
	bool is_code = !node_faults(code) &&
		       node_read_as(loop, NODE_TYPE_CODE, scratch->code, NODE_CODE_SIZE, code) &&
		       node_field(scratch->code, NODE_CODE_START) == scratch->start;

	if (!is_code || offset >= node_field32(scratch->code, layout->code_instruction_size)) {
		scratch->state = NODE_SEARCHING;
		if (scratch->start_is_guess)
			scratch->start = scratch->pc & -NODE_ALIGNMENT;
		else if (is_code)
			scratch->search_end = ~0ULL; /* the pc is past the nearest code */
		else
			scratch->start -= NODE_ALIGNMENT;
		scratch->start_is_guess = false;
		return;
	}
	*node_start_guess(scratch) = offset / NODE_ALIGNMENT;
	scratch->place = offset;
	scratch->tier = (node_field32(scratch->code, layout->code_flags) & NODE_CODE_KIND_MASK) -
			layout->baseline_kind;
	scratch->is_baseline =
		scratch->tier == NODE_TIER_BASELINE && scratch->is_script &&
		node_field(scratch->code, layout->code_data) == scratch->frame.bytecode;
	if (scratch->tier == NODE_TIER_MAGLEV || scratch->tier == NODE_TIER_TURBOFAN)
		scratch->state = NODE_AT_OPTIMIZED;
	else if (scratch->is_baseline)
		node_use_function(loop, NODE_AT_UNOPTIMIZED);
	else if (!scratch->is_innermost || !node_use_callee(loop, code))
		node_disown_code(loop);
}
NODE_STEP(node_at_candidate)

/* Code from Maglev or TurboFan has a number that its isolate never uses again. */
static __always_inline void node_at_optimized(struct node_loop *loop, struct node_scratch *scratch)
{
	const struct node_layout *layout = &scratch->process.layout;
	const __u64 *deopt = scratch->deopt;
	bool is_in_doubt = scratch->is_innermost || scratch->is_guess;
	__u64 id;

	scratch->may_lack_inlined =
		node_read_fields(loop, scratch->deopt, NODE_DEOPT_SIZE,
				 node_field(scratch->code, layout->code_data) - 1) != 0;
	/* Code that cannot be deoptimized says nothing of its function. */
	if (scratch->may_lack_inlined ||
	    node_integer(deopt[1]) < (NODE_DEOPT_SIZE - NODE_ARRAY_DATA) / sizeof(__u64)) {
		node_use_function(loop, NODE_AT_UNOPTIMIZED);
		return;
	}
	id = node_id(runtime_mix(runtime_mix(scratch->seed, scratch->start),
				 node_field(deopt, layout->deopt_id)),
		     node_field(deopt, layout->deopt_shared));
	scratch->shared = node_field(deopt, layout->deopt_shared);
	if (layout->deopt_wraps_shared && (is_in_doubt || !node_is_known(loop, id)))
		scratch->shared = node_member(loop, scratch->shared, NODE_WRAPPER_SHARED);
	if (is_in_doubt && (!scratch->is_script || scratch->frame_shared != scratch->shared)) {
		if (!scratch->is_innermost) {
			node_use_function(loop, NODE_AT_UNOPTIMIZED);
			return;
		}
		scratch->is_frameless = true;
	}
	/* A frame that is about to be deoptimized returns to an exit, which has no position. */
	if (scratch->place + 1 >= node_integer(node_field(deopt, layout->deopt_exits)))
		scratch->place = NODE_NO_PLACE;
	scratch->code_id = id;
	scratch->is_lasting = true;
	scratch->state = node_is_known(loop, id) ? NODE_FRAME_DONE : NODE_AT_FUNCTION;
	scratch->after_function = NODE_AT_INLINED;
	scratch->inlined = 0;
	scratch->inlined_count = node_integer(node_field(deopt, NODE_DEOPT_INLINED_COUNT));
}
NODE_STEP(node_at_optimized)

static __always_inline void node_describe_optimized(struct node_loop *loop,
						    struct node_scratch *scratch)
{
	const struct node_layout *layout = &scratch->process.layout;
	__u32 size = node_field32(scratch->code, layout->code_instruction_size);
	__u64 id = scratch->code_id, table = node_field(scratch->code, layout->code_positions);
	bool is_maglev = scratch->tier == NODE_TIER_MAGLEV && layout->stream_relocations;

	node_describe(loop, id,
		      (struct node_head){ NODE_OPTIMIZED + is_maglev, size, scratch->function_id });
	if (is_maglev) {
		table = node_word(loop, scratch->start - layout->stream_size +
						layout->stream_relocations);
		/* The size of the tables follows that of the instructions. */
		node_queue(scratch, id, NODE_BODY, NODE_FORM_BYTES, scratch->start,
			   size + node_field32(scratch->code, layout->code_instruction_size + 4));
	}
	node_queue(scratch, id, NODE_POSITIONS, NODE_FORM_ARRAY, table, 0);
	node_queue(scratch, id, NODE_INLININGS, NODE_FORM_ARRAY,
		   node_field(scratch->deopt, layout->deopt_inlinings), 0);
}

/* Follows the code's own function, and then each of those that are inlined into it. */
static __always_inline void node_at_inlined(struct node_loop *loop, struct node_scratch *scratch)
{
	const struct node_layout *layout = &scratch->process.layout;
	__u64 id = scratch->code_id, done = scratch->inlined;
	struct runtime_piece *piece;

	scratch->state = NODE_FRAME_DONE;
	if (done) {
		piece = node_piece(loop, id, NODE_HEAD,
				   sizeof(struct node_head) + (done - 1) * sizeof(id));
		*(__u64 *)piece->bytes = scratch->function_id;
		piece->event.size = sizeof(id);
	} else if (scratch->function_id < RUNTIME_FIRST_CODE) {
		scratch->code_id = scratch->function_id;
		return;
	} else {
		node_describe_optimized(loop, scratch);
	}
	if (done >= scratch->inlined_count || done >= NODE_MAX_INLINED)
		return;
	scratch->shared = node_member(loop, node_field(scratch->deopt, layout->deopt_literals),
				      NODE_ARRAY_DATA + done * sizeof(id)) &
			  ~(__u64)NODE_WEAK_BIT;
	scratch->inlined++;
	scratch->state = NODE_AT_FUNCTION;
}
NODE_STEP(node_at_inlined)

/* Follows the frame's function. Adds its bytecode if the frame has that, and a place in it. */
static __always_inline void node_at_unoptimized(struct node_loop *loop,
						struct node_scratch *scratch)
{
	const struct node_layout *layout = &scratch->process.layout;
	__u64 id = node_id(scratch->function_id, NODE_BYTECODE), positions;

	scratch->code_id = scratch->function_id;
	scratch->state = NODE_FRAME_DONE;
	/* The interpreter only saves its place in the frame when it calls something. */
	if (scratch->function_id < RUNTIME_FIRST_CODE ||
	    (!scratch->is_baseline && (scratch->is_guess || (__u32)scratch->frame.bytecode_offset ||
				       !node_is_v8(scratch, scratch->pc))) ||
	    !node_read_as(loop, NODE_TYPE_BYTECODE, scratch->object, NODE_BYTECODE_HEAD,
			  scratch->frame.bytecode))
		return;
	scratch->is_lasting = true;
	if (!node_is_known(loop, id)) {
		positions = node_field(scratch->object, layout->bytecode_positions);
		if (!node_array_size(loop, positions))
			return;
		node_describe(loop, id, (struct node_head){ NODE_BYTECODE, 0, scratch->code_id });
		node_queue(scratch, id, NODE_POSITIONS, NODE_FORM_ARRAY, positions, 0);
	}
	scratch->code_id = id;
	if (scratch->is_baseline)
		scratch->state = NODE_AT_BASELINE;
	else
		scratch->place =
			node_integer(scratch->frame.bytecode_offset) - (layout->bytecode_size - 1);
}
NODE_STEP(node_at_unoptimized)

static __always_inline void node_at_baseline(struct node_loop *loop, struct node_scratch *scratch)
{
	const struct node_process *process = &scratch->process;
	__u64 bytecode_id = scratch->code_id, bytecode = scratch->frame.bytecode;
	__u64 id = node_id(bytecode_id, scratch->start);

	scratch->code_id = id;
	scratch->state = NODE_FRAME_DONE;
	if (node_is_known(loop, id))
		return;
	node_describe(loop, id, (struct node_head){ NODE_BASELINE, 0, bytecode_id });
	node_queue(scratch, id, NODE_POSITIONS, NODE_FORM_ARRAY,
		   node_field(scratch->code, process->layout.code_positions), 0);
	node_queue(scratch, id, NODE_OPCODES, NODE_FORM_BYTES,
		   bytecode - 1 + process->layout.bytecode_size, node_array_size(loop, bytecode));
	node_queue(scratch, id, NODE_OPCODE_SIZES, NODE_FORM_BYTES, process->bytecode_sizes,
		   process->bytecode_sizes_size);
}
NODE_STEP(node_at_baseline)
