/* Walks a thread's CPython frames. */
#pragma once

#include "bpf/runtimes/describe.bpf.h"

#define PYTHON_MAX_THREADS 8192
/* Past the last frame that fits, they only look for its boundary. */
#define PYTHON_MAX_STEPS 16384
#define PYTHON_FRAME_SIZE 72
#define PYTHON_STRUCT_ROOM 264 /* for a word at any offset that a layout can have */
#define PYTHON_KNOWN_THREADS 128

#define PYTHON_OWNED_BY_GENERATOR 1
#define PYTHON_OWNED_BY_C_STACK 3
#define PYTHON_BYTES_DATA 32

struct python_string {
	__u64 references, type, length, hash;
	__u32 interned : 2, width : 3, compact : 1, ascii : 1;
};

struct python_scratch {
	struct python_process process;
	__u64 pid, thread_id;
	__u64 interpreter, thread, cframe, frame; /* addresses: the next of each to look at */
	__u64 code_type;			  /* once it has been checked */
	__u64 word;
	__u8 more_lines, over;
	__u8 frame_bytes[PYTHON_STRUCT_ROOM], code_bytes[PYTHON_STRUCT_ROOM];
	struct python_string string;

	__u64 known_threads[PYTHON_KNOWN_THREADS]; /* guesses, by thread id */
};

struct python_loop {
	struct python_scratch *scratch;
	struct runtime_walk *walk;
	struct task_struct *task;
};

#define python_field(type, bytes, offset) (*(const type *)((bytes) + (offset)))

/* 0 if it cannot be read. */
static __always_inline __u64 python_word(struct python_loop *loop, __u64 from)
{
	__u64 *word = &loop->scratch->word;

	return runtime_read(loop->task, word, sizeof(*word), from) == 0 ? *word : 0;
}

/* Whether the state is the task's own, and runs code. pthread_self() is the thread pointer. */
static __always_inline bool python_enter(struct python_loop *loop, __u64 thread)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;

	if (python_word(loop, thread + layout->thread_id) != scratch->thread_id)
		return false;
	scratch->cframe =
		layout->thread_cframe ? python_word(loop, thread + layout->thread_cframe) : thread;
	scratch->frame = python_word(loop, scratch->cframe + layout->current_frame);
	return scratch->frame != 0;
}

static long python_try_thread(__u32 index, struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	__u64 interpreter = scratch->interpreter;

	if (scratch->thread) {
		if (python_enter(loop, scratch->thread))
			return 1;
		scratch->thread = python_word(loop, scratch->thread + layout->thread_next);
		return 0;
	}
	if (!interpreter)
		return 1;
	scratch->thread = python_word(loop, interpreter + layout->interpreter_threads);
	scratch->interpreter = python_word(loop, interpreter + layout->interpreter_next);
	return 0;
}

static __always_inline bool python_read_string(struct python_loop *loop, enum python_part part,
					       __u8 field)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	struct python_string *string = &scratch->string;
	__u64 address = python_field(__u64, scratch->code_bytes, field);

	if (runtime_read(loop->task, string, sizeof(*string), address) || !string->compact)
		return false;
	loop->walk->describer.pieces[part].event.width = string->width;
	return describer_read(loop->task, &loop->walk->describer.pieces[part],
			      address + (string->ascii ? layout->ascii_size : layout->unicode_size),
			      string->length * string->width);
}

/* Reads the piece of the line table that starts at `offset`. */
static __always_inline bool python_read_lines(struct python_loop *loop, __u32 offset)
{
	struct python_scratch *scratch = loop->scratch;
	__u64 table = python_field(__u64, scratch->code_bytes, scratch->process.layout.code_lines);

	loop->walk->describer.pieces[PYTHON_LINES].event.offset = offset;
	return describer_read(loop->task, &loop->walk->describer.pieces[PYTHON_LINES],
			      table + PYTHON_BYTES_DATA + offset,
			      python_word(loop, table + PYTHON_OBJECT_LENGTH) - offset);
}

static __always_inline void python_send_more_lines(struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	struct runtime_piece *piece = &loop->walk->describer.pieces[PYTHON_LINES];
	__u32 offset = piece->event.offset + RUNTIME_PIECE;

	scratch->more_lines =
		offset < PYTHON_MAX_PIECES * RUNTIME_PIECE && python_read_lines(loop, offset) &&
		describer_send(&loop->walk->describer, piece, PYTHON_LINES) && piece->event.cut;
}

/* The id of the code object whose head is in the scratch. */
static __always_inline __u64 python_identify(struct python_loop *loop, __u64 address)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	struct describer *describer = &loop->walk->describer;
	__u64 length = python_field(__u64, scratch->code_bytes, PYTHON_OBJECT_LENGTH);

	if (!python_read_string(loop, PYTHON_NAME, layout->code_name) ||
	    !python_read_string(loop, PYTHON_FILE, layout->code_file) ||
	    !python_read_lines(loop, 0))
		return RUNTIME_UNNAMED;
	describer->first_line = python_field(__u32, scratch->code_bytes, layout->code_first_line);
	if (describer_identify(describer, runtime_mix(runtime_mix(scratch->pid, address), length),
			       PYTHON_PART_COUNT))
		scratch->more_lines = describer->pieces[PYTHON_LINES].event.cut;
	return describer->id;
}

/* By its type's sizes: the type's address differs where a program has a copy of it. */
static __always_inline bool python_read_code(struct python_loop *loop, __u64 address)
{
	struct python_scratch *scratch = loop->scratch;
	__u8 size = scratch->process.layout.code_size;
	__u64 type;

	if (runtime_read(loop->task, scratch->code_bytes, size, address))
		return false;
	type = python_field(__u64, scratch->code_bytes, PYTHON_OBJECT_TYPE);
	if (type != scratch->code_type &&
	    (python_word(loop, type + PYTHON_TYPE_SIZES) != size ||
	     python_word(loop, type + PYTHON_TYPE_SIZES + 8) != PYTHON_INSTRUCTION_SIZE))
		return false;
	scratch->code_type = type;
	return true;
}

static __always_inline bool python_add_frame(struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	__u64 code = python_field(__u64, scratch->frame_bytes, layout->frame_code);
	__s64 index = (__s64)(python_field(__u64, scratch->frame_bytes, layout->frame_instruction) -
			      code - layout->code_size) >>
		      1;

	if (!python_read_code(loop, code))
		return false;
	/* Python's own tracebacks leave out a frame that is still being set up. */
	if (scratch->frame_bytes[layout->frame_owner] != PYTHON_OWNED_BY_GENERATOR &&
	    index < python_field(__s32, scratch->code_bytes, layout->code_first_traceable))
		return true;
	runtime_push(&loop->walk->out, python_identify(loop, code), index);
	return true;
}

/* Leaves the call of the interpreter that a 3.11 entry frame began. */
static __always_inline bool python_leave_cframe(struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	__u64 outer = python_word(loop, scratch->cframe + layout->cframe_previous);

	/* A new cframe is linked in a few instructions before its current frame is set. */
	if (python_word(loop, outer + layout->current_frame) != scratch->frame)
		return false;
	runtime_push(&loop->walk->out, RUNTIME_BOUNDARY, scratch->cframe);
	scratch->cframe = outer;
	return true;
}

/* Non-zero once the walk is over. */
static __always_inline long python_next_frame(struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	struct runtime_frames *out = &loop->walk->out;
	__u64 frame = scratch->frame;

	if (runtime_read(loop->task, scratch->frame_bytes, PYTHON_FRAME_SIZE, frame))
		return 1;
	scratch->frame = python_field(__u64, scratch->frame_bytes, layout->frame_previous);
	if (!layout->frame_is_entry &&
	    scratch->frame_bytes[layout->frame_owner] == PYTHON_OWNED_BY_C_STACK) {
		runtime_push(out, RUNTIME_BOUNDARY, frame);
	} else {
		if (runtime_is_full(out))
			out->stack.end = STACK_TOO_DEEP;
		else if (!python_add_frame(loop))
			return 1;
		if (!layout->frame_is_entry || !scratch->frame_bytes[layout->frame_is_entry])
			return scratch->frame ? 0 : 1;
		if (!python_leave_cframe(loop))
			return 1;
	}
	if (!scratch->frame && out->stack.end != STACK_TOO_DEEP)
		out->stack.end = STACK_WHOLE;
	else if (runtime_is_full(out))
		out->stack.end = STACK_TOO_DEEP;
	return out->stack.end == STACK_UNREADABLE ? 0 : 1;
}

/* One loop does both jobs: a nested one would use up the depth of calls that trace mode needs. */
static long python_step(__u32 index, struct python_loop *loop)
{
	if (loop->scratch->more_lines)
		python_send_more_lines(loop);
	else
		loop->scratch->over = python_next_frame(loop);
	return loop->scratch->over & ~loop->scratch->more_lines & 1;
}

static __always_inline void python_walk(struct python_scratch *scratch, struct runtime_walk *walk,
					struct task_struct *task)
{
	const struct python_process *process = &walk->process.python;
	__u64 *guess = &scratch->known_threads[runtime_mix(walk->pid, walk->thread_pointer) %
					       PYTHON_KNOWN_THREADS];
	struct runtime_frames *out = &walk->out;
	struct python_loop loop = { scratch, walk, task };

	scratch->process = *process;
	scratch->pid = walk->pid;
	scratch->thread_id = walk->thread_pointer;
	scratch->frame = scratch->thread = 0;
	if (!*guess || !python_enter(&loop, *guess)) {
		scratch->interpreter =
			python_word(&loop, process->runtime + process->layout.runtime_interpreters);
		bpf_loop(PYTHON_MAX_THREADS, python_try_thread, &loop, 0);
		if (!scratch->frame)
			return;
		*guess = scratch->thread;
	}
	scratch->more_lines = scratch->over = false;
	scratch->code_type = 1;		   /* no address */
	out->stack.end = STACK_UNREADABLE; /* until the walk ends otherwise */
	bpf_loop(PYTHON_MAX_STEPS, python_step, &loop, 0);
}
