/* Walks a thread's CPython frames. */
#pragma once

#include "bpf/runtimes/describe.bpf.h"
#include "bpf/runtimes/frame_window.bpf.h"

#define PYTHON_MAX_THREADS 8192
/* Past the last frame that fits, they only look for its boundary. */
#define PYTHON_MAX_STEPS 16384
#define PYTHON_STRUCT_ROOM 264 /* for a word at any offset that a layout can have */
#define PYTHON_KNOWN_THREADS 128
#define PYTHON_KNOWN_FILES 16

#define PYTHON_OWNED_BY_GENERATOR 1
#define PYTHON_OWNED_BY_C_STACK 3 /* and those above it */
#define PYTHON_REFERENCE_TAG 1ULL

/* Past `object_extra`. */
#define PYTHON_BYTES_DATA 32
#define PYTHON_STRING_STATE 32
#define PYTHON_OBJECT_HEAD 56 /* takes in those and the length, in any build */
/* The bits of a string's state, from `string_kind_bit` on. */
#define PYTHON_STRING_WIDTH 7
#define PYTHON_STRING_COMPACT 8
#define PYTHON_STRING_ASCII 16

/* Enough for an object's header together with most names, or with most paths. */
#define PYTHON_GLANCE 128
#define PYTHON_LONG_GLANCE 256

/* A str or a bytes object. */
struct python_object {
	__u64 start, size; /* of its contents; it starts at 0 if it is of no use */
	__u64 width;	   /* of a character */
	__u8 bytes[PYTHON_STRUCT_ROOM + PYTHON_LONG_GLANCE];
};

struct python_scratch {
	struct python_process process;
	__u64 pid, thread_id;
	__u64 interpreter, thread, cframe, frame; /* addresses: the next of each to look at */
	__u64 base_frame;
	__u64 code_type; /* once it has been checked */
	__u64 word;
	__u64 fingerprint; /* 0 once it is found that there can be none */
	__u64 instruction;
	__u32 more_lines, over;
	__u8 frame_bytes[PYTHON_STRUCT_ROOM], code_bytes[PYTHON_STRUCT_ROOM];
	struct frame_window window;
	struct python_object object;
	/* For one walk, during which its frames keep these names alive. */
	struct python_file {
		__u64 address, fingerprint;
	} files[PYTHON_KNOWN_FILES];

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
	scratch->frame = python_word(loop, (layout->frame_owner ? scratch->cframe : thread) +
						   layout->current_frame);
	scratch->base_frame = layout->thread_base_frame
				      ? python_word(loop, thread + layout->thread_base_frame)
				      : 0;
	if (scratch->frame == scratch->base_frame)
		scratch->frame = 0;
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

/* Finds the contents of the object whose first bytes are in the scratch. */
__noinline __weak int python_measure(struct python_scratch *scratch, __u32 part)
{
	const struct python_layout *layout;
	struct python_object *object;
	const __u8 *head;
	__u64 length;
	__u32 state;

	if (!scratch)
		return 0;
	layout = &scratch->process.layout;
	object = &scratch->object;
	head = object->bytes + layout->object_extra;
	length = python_field(__u64, head, PYTHON_OBJECT_LENGTH);
	state = python_field(__u32, head, PYTHON_STRING_STATE) >> (layout->string_kind_bit & 31);
	if (part == PYTHON_LINES) {
		object->width = layout->frame_owner ? 1 : PYTHON_LINE_PAIRS;
		object->size = length;
		object->start = layout->object_extra + PYTHON_BYTES_DATA;
	} else {
		object->width = state & PYTHON_STRING_WIDTH;
		object->size = length * object->width;
		object->start =
			state & PYTHON_STRING_ASCII ? layout->ascii_size : layout->unicode_size;
		if (!(state & PYTHON_STRING_COMPACT))
			object->start = 0;
	}
	return 0;
}

/* Of a line table the length and the beginning will do, but a text must be seen whole. */
__noinline __weak int python_add_to_fingerprint(struct python_scratch *scratch, __u32 part,
						__u64 seen)
{
	__u64 start, size, hash;

	if (!scratch)
		return 0;
	start = scratch->object.start & 0xf8;
	size = scratch->object.size;
	hash = scratch->fingerprint;
	scratch->fingerprint = 0;
	if (!hash || !start || !size || (size > seen - start && part != PYTHON_LINES))
		return 0;
	hash = runtime_mix(hash, size << 8 | scratch->object.width);
	if (size > seen - start)
		size = seen - start;
	barrier_var(size);
	if (size > PYTHON_LONG_GLANCE)
		return 0;
	__builtin_memset(scratch->object.bytes + start + size, 0, sizeof(__u64));
	scratch->word = size; /* so that the verifier does not follow it through the loop */
	barrier_var(scratch);
	for (__u64 at = 0; at < PYTHON_LONG_GLANCE && at < scratch->word; at += sizeof(__u64))
		hash = runtime_mix(hash, python_field(__u64, scratch->object.bytes + start, at));
	scratch->fingerprint = hash | 1;
	return 0;
}

static __always_inline __u64 python_code_word(const struct python_scratch *scratch, __u8 field)
{
	return python_field(__u64, scratch->code_bytes, field);
}

/* A read that fails leaves zeros, which make an empty object. */
static __always_inline void python_glance(struct python_loop *loop, enum python_part part,
					  __u64 address, const __u32 size)
{
	runtime_read(loop->task, loop->scratch->object.bytes, size, address);
	python_measure(loop->scratch, part);
	python_add_to_fingerprint(loop->scratch, part, size);
}

/*
 * A hash of the code's file, name and line table, or 0. Reads are what a walk costs, so this takes
 * one for each, where a description takes two, and none for a file that it has just met. Where an
 * interpreter numbers its code objects, the number stands for the name and the table.
 */
static __always_inline __u64 python_fingerprint(struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	__u64 path = python_code_word(scratch, layout->code_file);
	__u64 name = python_code_word(scratch, layout->code_name);
	__u64 lines = python_code_word(scratch, layout->code_lines);
	__u32 version = python_field(__u32, scratch->code_bytes, layout->code_version);
	struct python_file *file = &scratch->files[runtime_mix(0, path) % PYTHON_KNOWN_FILES];

	if (file->address != path) {
		scratch->fingerprint = 1;
		python_glance(loop, PYTHON_FILE, path, PYTHON_LONG_GLANCE);
		*file = (struct python_file){ path, scratch->fingerprint };
	}
	scratch->fingerprint = file->fingerprint;
	if (layout->code_version && version && file->fingerprint)
		return runtime_mix(runtime_mix(runtime_mix(file->fingerprint, version), name),
				   lines);
	python_glance(loop, PYTHON_NAME, name, PYTHON_GLANCE);
	python_glance(loop, PYTHON_LINES, lines, PYTHON_LONG_GLANCE);
	return scratch->fingerprint;
}

/* Reads the piece of a part that starts at `offset`. */
static __always_inline bool python_read_piece(struct python_loop *loop, enum python_part part,
					      __u8 field, __u32 offset)
{
	struct runtime_piece *piece = &loop->walk->describer.pieces[part];
	struct python_object *object = &loop->scratch->object;
	__u64 address = python_code_word(loop->scratch, field);

	if (runtime_read(loop->task, object->bytes, PYTHON_OBJECT_HEAD, address))
		return false;
	python_measure(loop->scratch, part);
	piece->event.offset = offset;
	piece->event.width = object->width;
	return object->start && describer_read(loop->task, piece, address + object->start + offset,
					       object->size - offset);
}

static __always_inline void python_send_more_lines(struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	struct runtime_piece *piece = &loop->walk->describer.pieces[PYTHON_LINES];
	__u32 offset = piece->event.offset + RUNTIME_PIECE;

	scratch->more_lines =
		offset < PYTHON_MAX_PIECES * RUNTIME_PIECE &&
		python_read_piece(loop, PYTHON_LINES, scratch->process.layout.code_lines, offset) &&
		describer_send(&loop->walk->describer, piece, PYTHON_LINES) && piece->event.cut;
}

/* The id of the code object whose head is in the scratch. */
static __always_inline __u64 python_identify(struct python_loop *loop, __u64 address)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	struct describer *describer = &loop->walk->describer;
	__u64 fingerprint = python_fingerprint(loop), seed;

	describer->first_line = python_field(__u32, scratch->code_bytes, layout->code_first_line);
	seed = runtime_mix(runtime_mix(scratch->pid << 32 | describer->first_line, address),
			   fingerprint);
	if (describer_knows(describer, seed))
		return describer->id;
	if (!python_read_piece(loop, PYTHON_NAME, layout->code_name, 0) ||
	    !python_read_piece(loop, PYTHON_FILE, layout->code_file, 0) ||
	    !python_read_piece(loop, PYTHON_LINES, layout->code_lines, 0))
		return RUNTIME_UNNAMED;
	if (scratch->fingerprint ? describer_send_all(describer, PYTHON_PART_COUNT)
				 : describer_identify(describer, seed, PYTHON_PART_COUNT))
		scratch->more_lines = describer->pieces[PYTHON_LINES].event.cut;
	return describer->id;
}

/* By its type's size: the type's address differs where a program has a copy of it. */
static __always_inline bool python_read_code(struct python_loop *loop, __u64 address)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	__u64 type, sizes;

	if (runtime_read(loop->task, scratch->code_bytes, layout->code_size, address))
		return false;
	type = python_code_word(scratch, layout->object_extra + PYTHON_OBJECT_TYPE);
	sizes = type + layout->object_extra + PYTHON_TYPE_SIZES;
	if (type != scratch->code_type &&
	    (python_word(loop, sizes) != layout->code_size ||
	     python_word(loop, sizes + 8) != (layout->frame_owner ? PYTHON_INSTRUCTION_SIZE : 0)))
		return false;
	scratch->code_type = type;
	return true;
}

/* Where the bytecode that the frame runs starts. A thread may have a copy of its own. */
static __always_inline __u64 python_bytecode(struct python_loop *loop, __u64 code)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	__u64 copy = python_field(__u32, scratch->frame_bytes, layout->frame_copy);

	if (!layout->frame_copy || !copy)
		return code + layout->code_size;
	/* The copies' addresses follow their count. */
	return python_word(loop, python_code_word(scratch, layout->code_copies) +
					 (1 + copy) * sizeof(__u64));
}

static __always_inline bool python_add_frame(struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	__u64 code = python_field(__u64, scratch->frame_bytes, layout->frame_code) &
		     ~PYTHON_REFERENCE_TAG;
	__u64 instruction = python_field(__u64, scratch->frame_bytes, layout->frame_instruction);

	if (!python_read_code(loop, code))
		return false;
	if (layout->frame_owner) {
		__u64 start = python_bytecode(loop, code);
		__s64 index = (__s64)(instruction - start) >> 1;

		if (!start)
			return false;
		/* Python's own tracebacks leave out a frame that is still being set up. */
		if (scratch->frame_bytes[layout->frame_owner] != PYTHON_OWNED_BY_GENERATOR &&
		    index < python_field(__s32, scratch->code_bytes, layout->code_first_traceable))
			return true;
		instruction = index;
	}
	scratch->instruction = instruction;
	code = python_identify(loop, code);
	runtime_push(&loop->walk->out, code, scratch->instruction);
	return true;
}

/* Leaves the call of the interpreter that a 3.11 entry frame began, or any 3.10 frame. */
static __always_inline bool python_leave_cframe(struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	__u64 outer = python_word(loop, scratch->cframe + layout->cframe_previous);

	/* A new cframe is linked in a few instructions before its current frame is set. */
	if (layout->frame_owner ? python_word(loop, outer + layout->current_frame) != scratch->frame
				: !outer)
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

	if (!frame_window_read(loop->task, &scratch->window, (__u64 *)scratch->frame_bytes,
			       layout->frame_size, frame, layout->frame_owner))
		return 1;
	scratch->frame = python_field(__u64, scratch->frame_bytes, layout->frame_previous);
	if (scratch->frame == scratch->base_frame)
		scratch->frame = 0;
	if (layout->frame_owner && !layout->frame_is_entry &&
	    scratch->frame_bytes[layout->frame_owner] >= PYTHON_OWNED_BY_C_STACK) {
		runtime_push(out, RUNTIME_BOUNDARY, frame);
	} else {
		if (runtime_is_full(out))
			out->stack.end = STACK_TOO_DEEP;
		else if (!python_add_frame(loop))
			return 1;
		if (layout->frame_owner &&
		    (!layout->frame_is_entry || !scratch->frame_bytes[layout->frame_is_entry]))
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
	if (scratch->pid != walk->pid)
		scratch->code_type = 1; /* no address */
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
	scratch->window.size = 0;
	__builtin_memset(scratch->files, 0, sizeof(scratch->files));
	out->stack.end = STACK_UNREADABLE; /* until the walk ends otherwise */
	bpf_loop(PYTHON_MAX_STEPS, python_step, &loop, 0);
}
