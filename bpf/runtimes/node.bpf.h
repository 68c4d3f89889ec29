/*
 * Walks a thread's JavaScript frames in V8.
 *
 * All of V8's generated code keeps a frame pointer, so the native walk gets across it unaided, and
 * this only says which function each machine frame is. It follows those pointers from where the
 * thread's isolate last left JavaScript, and jumps over the C++ between two runs of it as V8 does.
 *
 * There is no room for nested calls, so the walk is a state machine with one step for each turn of
 * one loop. A frame takes from one step, if it has been seen before, to hundreds.
 */
#pragma once

#include "bpf/runtimes/node/callers.bpf.h"
#include "bpf/runtimes/node/code.bpf.h"
#include "bpf/runtimes/thread_local.bpf.h"

#define NODE_MAX_STEPS 32768
#define NODE_CHUNKS_A_WALK 256
#define NODE_MAX_CODE (1 << 20)
#define NODE_MAX_PROLOGUE 4096
#define NODE_MAX_ARGUMENTS (1 << 20)
#define NODE_ISOLATE_HEAD 512

/* The frames by which C++ calls JavaScript have one of two types, and keep these. */
#define NODE_ENTRY_FRAME 2
#define NODE_CONSTRUCT_ENTRY_FRAME 4
struct node_entry {
	__u64 fast_call_pc, fast_call_fp, exit_fp;
};
#define NODE_ENTRY_BELOW_FP 80

/* Goes to the frame from which JavaScript has called C++. `fp` is 0 if there is none. */
static __always_inline void node_go_to_exit(struct node_scratch *scratch,
					    const struct node_entry *entry)
{
	scratch->fp = entry->exit_fp ?: entry->fast_call_fp;
	scratch->pc = entry->exit_fp ? 0 : entry->fast_call_pc - 1;
	scratch->is_innermost = scratch->is_guess = false;
}

/* Takes the thread's pc for a callee's, and looks for the one of the frame on top of the stack. */
static __always_inline void node_guess_caller(struct node_loop *loop)
{
	struct node_scratch *scratch = loop->scratch;
	__u64 pc = node_word(loop, scratch->sp);

	if (pc == scratch->fp)
		pc = node_word(loop, scratch->sp + sizeof(pc));
	scratch->pc = runtime_ends_with_call(node_word(loop, pc - sizeof(pc))) ? pc - 1 : 0;
	scratch->is_innermost = false;
	scratch->is_guess = true;
}

/* One read serves the frames of several callers. It stays within the pages that this one is in. */
static __always_inline bool node_read_frame(struct node_loop *loop, struct node_scratch *scratch)
{
	const __u64 size = sizeof(scratch->frame);
	__u64 start = scratch->fp - offsetof(struct node_frame, caller_fp);
	__u64 at = start - scratch->window_start;

	if (at >= scratch->window_size) {
		at = -(start + size) % STACK_PAGE;
		barrier_var(at);
		if (at > NODE_WINDOW)
			at = NODE_WINDOW;
		if (runtime_read(loop->task, scratch->window, size + at, start))
			return false;
		scratch->window_start = start;
		scratch->window_size = at;
		at = 0;
	}
	barrier_var(at);
	at &= NODE_WINDOW - sizeof(__u64);
	scratch->frame = *(const struct node_frame *)(scratch->window + at);
	return true;
}

static __always_inline void node_at_frame(struct node_loop *loop, struct node_scratch *scratch)
{
	const struct node_frame *frame = &scratch->frame;

	scratch->state = NODE_OVER;
	if (scratch->fp < scratch->sp || scratch->fp > scratch->outermost_fp ||
	    !node_read_frame(loop, scratch))
		return;
	scratch->code_id = scratch->call_key = scratch->is_baseline = scratch->is_frameless = 0;
	scratch->may_lack_inlined = scratch->is_lasting = false;
	scratch->is_script = node_is_object(frame->context & frame->function) &&
			     (__u32)frame->argument_count < NODE_MAX_ARGUMENTS &&
			     scratch->fp - scratch->sp >= 3 * sizeof(__u64);
	if (scratch->is_script && node_recall(loop, scratch))
		scratch->state = NODE_FRAME_DONE;
	else if (scratch->pc && !node_is_v8(scratch, scratch->pc) &&
		 (scratch->is_script || scratch->is_innermost))
		node_seek_code(scratch, scratch->is_script ? NODE_MAX_CODE : NODE_MAX_PROLOGUE);
	else
		node_disown_code(loop);
}

/* Ends a whole walk by going on with a large script, if the one in turn is half done. */
static __always_inline void node_finish(struct node_loop *loop)
{
	struct node_scratch *scratch = loop->scratch;
	struct node_progress *progress = node_large_script(scratch, scratch->turn);

	loop->walk->out.stack.end = STACK_WHOLE;
	scratch->state = NODE_OVER;
	if (progress->unfinished_seed != scratch->seed) {
		scratch->turn++;
		return;
	}
	if (!scratch->chunks_left)
		return;
	progress->unfinished_seed = 0;
	node_take_script(loop, progress->unfinished_script);
	scratch->after_script = NODE_OVER;
	if (scratch->script)
		scratch->state = NODE_AT_SCRIPT;
}

/*
 * False if the frame is no entry after all. C++ that has no exit frame, such as a signal handler,
 * may have saved a register of that value where V8's frames have their type.
 */
static __always_inline bool node_leave_entry(struct node_loop *loop)
{
	struct node_scratch *scratch = loop->scratch;
	struct node_entry *entry = (struct node_entry *)scratch->object;

	if (runtime_read(loop->task, entry, sizeof(*entry), scratch->fp - NODE_ENTRY_BELOW_FP)) {
		scratch->state = NODE_OVER;
		return true;
	}
	if (!scratch->process.layout.entry_saves_fast_call)
		entry->fast_call_fp = 0;
	node_go_to_exit(scratch, entry);
	return scratch->fp >= scratch->sp && scratch->fp < scratch->outermost_fp;
}

/* Adds the frame at hand to the stack. */
static __always_inline void node_push(struct node_loop *loop, struct node_scratch *scratch)
{
	struct runtime_frames *out = &loop->walk->out;

	if (out->stack.frame_count >= RUNTIME_MAX_FRAMES - 2) {
		out->stack.end = STACK_TOO_DEEP;
		scratch->state = NODE_OVER;
		return;
	}
	if (scratch->may_lack_inlined)
		runtime_push(out, RUNTIME_UNNAMED, 0);
	runtime_push(out, scratch->code_id, scratch->place);
	runtime_push(out, scratch->is_guess ? RUNTIME_CALLER_FRAME : RUNTIME_MACHINE_FRAME,
		     scratch->is_frameless ? scratch->sp : scratch->fp);
}

static __always_inline void node_frame_done(struct node_loop *loop, struct node_scratch *scratch)
{
	__u64 type = scratch->frame.context;

	if (scratch->is_lasting)
		node_remember_step(loop);
	scratch->state = NODE_AT_FRAME;
	if (scratch->code_id)
		node_push(loop, scratch);
	if (scratch->state == NODE_OVER)
		return;
	if (scratch->is_frameless) {
		node_guess_caller(loop);
		return;
	}
	if (scratch->fp == scratch->outermost_fp) {
		node_finish(loop);
		return;
	}
	/* A slot that is below the stack pointer has yet to be written. */
	if (scratch->fp == scratch->sp)
		type = 0;
	scratch->sp = scratch->fp + 2 * sizeof(__u64);
	if ((type == NODE_ENTRY_FRAME || type == NODE_CONSTRUCT_ENTRY_FRAME) &&
	    node_leave_entry(loop))
		return;
	scratch->fp = scratch->frame.caller_fp;
	scratch->pc = scratch->frame.caller_pc - 1;
	scratch->is_innermost = scratch->is_guess = false;
}

static __always_inline void node_advance(struct node_loop *loop, enum node_state state)
{
	switch (state) {
	case NODE_SEARCHING:
		node_search_step(loop);
		break;
	case NODE_AT_CANDIDATE:
		node_at_candidate_step(loop);
		break;
	case NODE_AT_OPTIMIZED:
		node_at_optimized_step(loop);
		break;
	case NODE_AT_INLINED:
		node_at_inlined_step(loop);
		break;
	case NODE_AT_FUNCTION:
		node_at_function_step(loop);
		break;
	case NODE_AT_NEW_FUNCTION:
		node_at_new_function_step(loop);
		break;
	case NODE_AT_SCRIPT:
		node_at_script_step(loop);
		break;
	case NODE_AT_UNOPTIMIZED:
		node_at_unoptimized_step(loop);
		break;
	case NODE_AT_BASELINE:
		node_at_baseline_step(loop);
		break;
	default: /* These are inlined, since a known frame costs little more than its calls. */
		if (state == NODE_AT_FRAME)
			node_at_frame(loop, loop->scratch);
		if (loop->scratch->state == NODE_FRAME_DONE)
			node_frame_done(loop, loop->scratch);
	}
}

static long node_step(__u32 index, struct node_loop *loop)
{
	struct node_scratch *scratch = loop->scratch;
	struct describer *describer = &loop->walk->describer;

	if (scratch->has_piece) {
		scratch->has_piece = false;
		if (!describer_send(describer, &describer->pieces[0],
				    describer->pieces[0].event.part)) {
			scratch->losses++;
			scratch->queued = 0;
		}
	} else if (scratch->queued) {
		node_transfer(loop);
	} else if (scratch->state != NODE_OVER) {
		node_advance(loop, scratch->state);
	} else {
		return 1;
	}
	return 0;
}

/* Its fields that have the same place in all builds are in the window, until the walk begins. */
static __always_inline __u64 node_isolate_field(const struct node_scratch *scratch, __u64 offset)
{
	return *(const __u64 *)(scratch->window + (offset & (NODE_ISOLATE_HEAD - sizeof(__u64))));
}

/* Sets the first frame, unless the thread is not in JavaScript. */
static __always_inline void node_begin(struct node_loop *loop, struct node_scratch *scratch)
{
	const struct node_process *process = &scratch->process;
	const struct node_layout *layout = &process->layout;
	struct runtime_walk *walk = loop->walk;
	__u64 isolate = node_word(loop, thread_local_address(loop->task, &process->isolate,
							     walk->thread_pointer, &scratch->word));
	__u64 sp = walk->registers.value[UNWIND_REG_SP], outermost;
	struct node_entry entry;

	scratch->state = NODE_OVER;
	if (!isolate || runtime_read(loop->task, scratch->window, NODE_ISOLATE_HEAD, isolate))
		return;
	outermost = node_isolate_field(scratch, layout->isolate_entry_sp);
	/* A thread that only helps the isolate has its own stack, which ends at its TLS. */
	if (outermost < sp || walk->thread_pointer - sp < outermost - sp)
		return;
	walk->out.stack.end = STACK_UNREADABLE; /* until the walk ends otherwise */
	if (runtime_read(loop->task, scratch->builtins, sizeof(scratch->builtins),
			 isolate + process->isolate_builtins))
		return;
	scratch->sp = sp;
	scratch->outermost_fp = outermost;
	scratch->seed = runtime_mix(runtime_mix(walk->pid, isolate), walk->tid);
	node_find_epoch(loop, isolate);
	entry = (struct node_entry){
		.fast_call_pc = node_isolate_field(scratch, layout->isolate_fast_call_pc),
		.fast_call_fp = node_isolate_field(scratch, layout->isolate_fast_call_fp),
		.exit_fp = node_isolate_field(scratch, layout->isolate_exit_fp),
	};
	node_go_to_exit(scratch, &entry);
	if (!scratch->fp) {
		scratch->fp = walk->registers.value[UNWIND_REG_FP];
		scratch->pc = walk->registers.value[UNWIND_REG_PC];
		scratch->is_innermost = true;
	}
	scratch->state = NODE_AT_FRAME;
}
NODE_STEP(node_begin)

static __always_inline void node_walk(struct node_scratch *scratch, struct runtime_walk *walk,
				      struct task_struct *task)
{
	struct node_loop loop = { scratch, walk, task };

	scratch->process = walk->process.node;
	scratch->script = scratch->queued = scratch->has_piece = scratch->window_size = 0;
	scratch->chunks_left = NODE_CHUNKS_A_WALK;
	node_begin_step(&loop);
	if (bpf_loop(NODE_MAX_STEPS, node_step, &loop, 0) == NODE_MAX_STEPS)
		scratch->losses++; /* it may have stopped within a description */
}
