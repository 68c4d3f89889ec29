/* Walks a thread's CPython frames. */
#pragma once

#include "bpf/runtimes/describe.bpf.h"
#include "bpf/runtimes/frame_window.bpf.h"
#include "bpf/runtimes/read_cache.bpf.h"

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
#define PYTHON_STRING_HASH 24 /* -1 if it has not been worked out */
#define PYTHON_STRING_STATE 32
#define PYTHON_OBJECT_HEAD 56 /* takes in those and the length, in any build */
/* The bits of a string's state, from `string_kind_bit` on. */
#define PYTHON_STRING_WIDTH 7
#define PYTHON_STRING_COMPACT 8
#define PYTHON_STRING_ASCII 16

/* Enough for an object's header together with most names, or with most paths. */
#define PYTHON_GLANCE 128
#define PYTHON_LONG_GLANCE 256

/* The contents of a str or a bytes object. */
struct python_contents {
	__u64 start, size; /* it starts at 0 if it is of no use */
	__u64 width;	   /* of a character */
};

struct python_code {
	__u64 parts[PYTHON_PART_COUNT]; /* their addresses */
	__u64 copies;
	__u32 first_line, version;
	__s32 first_traceable;
};

/* The rest of one page of the native stack. */
struct python_stack_window {
	__u64 start, size;
	__u64 words[STACK_PAGE / sizeof(__u64)];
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
	__u32 in_generator;		/* as of the last frame that was added */
	__u32 has_lifted, lifted_place; /* see python_lift_boundary() */
	__u8 frame_bytes[PYTHON_STRUCT_ROOM];
	__u8 head[PYTHON_STRUCT_ROOM + PYTHON_OBJECT_HEAD]; /* of a thread's state, or an object */
	struct python_code code;
	struct python_contents contents;
	struct frame_window window;
	struct python_stack_window stack;
	/* For one walk, during which its frames keep these names alive. */
	struct python_file {
		__u64 address, fingerprint;
	} files[PYTHON_KNOWN_FILES];

	__u64 known_threads[PYTHON_KNOWN_THREADS]; /* guesses, by thread id */
	struct read_cache cache;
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
	runtime_read(loop->task, &loop->scratch->word, sizeof(__u64), from);
	return loop->scratch->word;
}

/* Whether the state is the task's own, and runs code. pthread_self() is the thread pointer. */
static __always_inline bool python_enter(struct python_loop *loop, __u64 thread)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;

	/* The id is the last of the fields. A read that fails leaves zeros. */
	runtime_read(loop->task, scratch->head, layout->thread_id + sizeof(__u64), thread);
	if (python_field(__u64, scratch->head, layout->thread_id) != scratch->thread_id)
		return false;
	scratch->cframe = python_field(__u64, scratch->head, layout->thread_cframe);
	scratch->frame = layout->thread_cframe && layout->frame_owner
				 ? python_word(loop, scratch->cframe + layout->current_frame)
				 : python_field(__u64, scratch->head, layout->current_frame);
	scratch->base_frame = layout->thread_base_frame ? python_field(__u64, scratch->head,
								       layout->thread_base_frame)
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
		scratch->thread = python_field(__u64, scratch->head, layout->thread_next);
		return 0;
	}
	if (!interpreter)
		return 1;
	scratch->thread = python_word(loop, interpreter + layout->interpreter_threads);
	scratch->interpreter = python_word(loop, interpreter + layout->interpreter_next);
	return 0;
}

static __always_inline struct python_contents
python_measure(const struct python_layout *layout, const __u8 *object, enum python_part part)
{
	const __u8 *head = object + layout->object_extra;
	__u64 length = python_field(__u64, head, PYTHON_OBJECT_LENGTH);
	__u32 state =
		python_field(__u32, head, PYTHON_STRING_STATE) >> (layout->string_kind_bit & 31);
	__u64 start = state & PYTHON_STRING_ASCII ? layout->ascii_size : layout->unicode_size;

	if (part == PYTHON_LINES)
		return (struct python_contents){ layout->object_extra + PYTHON_BYTES_DATA, length,
						 layout->frame_owner ? 1 : PYTHON_LINE_PAIRS };
	return (struct python_contents){ state & PYTHON_STRING_COMPACT ? start : 0,
					 length * (state & PYTHON_STRING_WIDTH),
					 state & PYTHON_STRING_WIDTH };
}

__noinline __weak int python_measure_head(struct python_scratch *scratch, __u32 part)
{
	if (scratch)
		scratch->contents = python_measure(&scratch->process.layout, scratch->head, part);
	return 0;
}

/*
 * Adds the object that has just been fetched, which has been measured. Of a line table the length
 * and the beginning will do.
 */
__noinline __weak int python_add_to_fingerprint(struct python_scratch *scratch, __u64 seen)
{
	const volatile __u64 *last; /* so that the verifier does not follow it through the loop */
	const __u8 *bytes;
	__u64 hash, end;

	if (!scratch)
		return 0;
	end = scratch->contents.start + scratch->contents.size;
	scratch->word = (end < seen ? end : seen) - RUNTIME_BLOCK;
	last = &scratch->word;
	bytes = read_cache_object(&scratch->cache);
	hash = runtime_mix(scratch->fingerprint,
			   scratch->contents.size << 8 | scratch->contents.width);
	/* The last block ends where the contents do, and so may begin in the header. */
	hash = runtime_mix_block(hash, bytes + *last % PYTHON_LONG_GLANCE);
	bytes += (__u8)scratch->contents.start;
	for (__u64 at = 0; at < PYTHON_LONG_GLANCE && scratch->contents.start + at < *last;
	     at += RUNTIME_BLOCK)
		hash = runtime_mix_block(hash, bytes + at);
	scratch->fingerprint = hash | 1;
	return 0;
}

/* The same for a line table of up to two blocks, as most are, without the cost of a call. */
static __always_inline void python_add_short_table(struct python_scratch *scratch,
						   const __u8 *table)
{
	__u64 size = scratch->contents.size % (4 * RUNTIME_BLOCK);
	__u64 hash = runtime_mix(scratch->fingerprint, size);

	hash = runtime_mix_block(hash, table + size - RUNTIME_BLOCK);
	scratch->fingerprint = (size > RUNTIME_BLOCK ? runtime_mix_block(hash, table) : hash) | 1;
}

/* A text must be seen whole, unless the interpreter has a hash of it, as it has of most names. */
static __always_inline void python_glance(struct python_loop *loop, const enum python_part part,
					  const __u32 size)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	const __u8 *object;
	__u64 hash;

	if (!scratch->fingerprint ||
	    !read_cache_fetch(loop->task, &scratch->cache, scratch->code.parts[part], size)) {
		scratch->fingerprint = 0;
		return;
	}
	object = read_cache_object(&scratch->cache);
	hash = python_field(__u64, object + layout->object_extra, PYTHON_STRING_HASH);
	if (part != PYTHON_LINES && hash != ~0ULL) {
		scratch->fingerprint = runtime_mix(scratch->fingerprint, hash) | 1;
		return;
	}
	scratch->contents = python_measure(layout, object, part);
	if (part == PYTHON_LINES && scratch->contents.size <= 2 * RUNTIME_BLOCK)
		python_add_short_table(scratch, object + layout->object_extra + PYTHON_BYTES_DATA);
	else if (part == PYTHON_LINES || (scratch->contents.start &&
					  scratch->contents.size <= size - scratch->contents.start))
		python_add_to_fingerprint(scratch, size);
	else
		scratch->fingerprint = 0;
}

/*
 * A hash of the code's file, name and line table, or 0. This takes at most one read for each,
 * where a description takes two, and none for a file that it has just met. Where an interpreter
 * numbers its code objects, the number stands for the name and the table.
 */
static __always_inline __u64 python_fingerprint(struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_code *code = &scratch->code;
	struct python_file *file =
		&scratch->files[runtime_mix(0, code->parts[PYTHON_FILE]) % PYTHON_KNOWN_FILES];

	if (file->address != code->parts[PYTHON_FILE]) {
		scratch->fingerprint = 1;
		python_glance(loop, PYTHON_FILE, PYTHON_LONG_GLANCE);
		*file = (struct python_file){ code->parts[PYTHON_FILE], scratch->fingerprint };
	}
	scratch->fingerprint = file->fingerprint;
	if (scratch->process.layout.code_version && code->version && file->fingerprint)
		return runtime_mix(runtime_mix(runtime_mix(file->fingerprint, code->version),
					       code->parts[PYTHON_NAME]),
				   code->parts[PYTHON_LINES]);
	python_glance(loop, PYTHON_NAME, PYTHON_GLANCE);
	python_glance(loop, PYTHON_LINES, PYTHON_LONG_GLANCE);
	return scratch->fingerprint;
}

/* Reads the piece of a part that starts at `offset`. */
static __always_inline bool python_read_piece(struct python_loop *loop, enum python_part part,
					      __u32 offset)
{
	struct runtime_piece *piece = &loop->walk->describer.pieces[part];
	struct python_scratch *scratch = loop->scratch;
	const struct python_contents *contents = &scratch->contents;
	__u64 address = scratch->code.parts[part];

	if (runtime_read(loop->task, scratch->head, PYTHON_OBJECT_HEAD, address))
		return false;
	python_measure_head(scratch, part);
	piece->event.offset = offset;
	piece->event.width = contents->width;
	return contents->start &&
	       describer_read(loop->task, piece, address + contents->start + offset,
			      contents->size - offset);
}

static __always_inline void python_send_more_lines(struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	struct runtime_piece *piece = &loop->walk->describer.pieces[PYTHON_LINES];
	__u32 offset = piece->event.offset + RUNTIME_PIECE;

	scratch->more_lines = offset < PYTHON_MAX_PIECES * RUNTIME_PIECE &&
			      python_read_piece(loop, PYTHON_LINES, offset) &&
			      describer_send(&loop->walk->describer, piece, PYTHON_LINES) &&
			      piece->event.cut;
}

/* The id of the code object whose head is in the scratch. */
static __always_inline __u64 python_identify(struct python_loop *loop, __u64 address)
{
	struct python_scratch *scratch = loop->scratch;
	struct describer *describer = &loop->walk->describer;
	__u64 fingerprint = python_fingerprint(loop), seed;

	describer->first_line = scratch->code.first_line;
	seed = runtime_mix(runtime_mix(scratch->pid << 32 | describer->first_line, address),
			   fingerprint);
	if (describer_knows(describer, seed))
		return describer->id;
	if (!python_read_piece(loop, PYTHON_NAME, 0) || !python_read_piece(loop, PYTHON_FILE, 0) ||
	    !python_read_piece(loop, PYTHON_LINES, 0))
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
	const __u8 *bytes;
	__u64 type, sizes;

	if (!read_cache_fetch(loop->task, &scratch->cache, address, layout->code_size))
		return false;
	bytes = read_cache_object(&scratch->cache);
	scratch->code = (struct python_code){
		.parts = { [PYTHON_NAME] = python_field(__u64, bytes, layout->code_name),
			   [PYTHON_FILE] = python_field(__u64, bytes, layout->code_file),
			   [PYTHON_LINES] = python_field(__u64, bytes, layout->code_lines) },
		.copies = python_field(__u64, bytes, layout->code_copies),
		.first_line = python_field(__u32, bytes, layout->code_first_line),
		.version = python_field(__u32, bytes, layout->code_version),
		.first_traceable = python_field(__s32, bytes, layout->code_first_traceable),
	};
	type = python_field(__u64, bytes, layout->object_extra + PYTHON_OBJECT_TYPE);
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
	return python_word(loop, scratch->code.copies + (1 + copy) * sizeof(__u64));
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
		    index < scratch->code.first_traceable)
			return true;
		instruction = index;
	}
	scratch->instruction = instruction;
	code = python_identify(loop, code);
	runtime_push(&loop->walk->out, code, scratch->instruction);
	return true;
}

/* Like python_word(), for words that follow each other up the native stack. */
static __always_inline __u64 python_stack_word(struct python_loop *loop, __u64 from)
{
	struct python_stack_window *window = &loop->scratch->stack;
	__u64 at = from - window->start;

	if (at >= window->size) {
		__u64 size = STACK_PAGE - from % STACK_PAGE;

		if (runtime_read(loop->task, window->words, size, from))
			return 0;
		window->start = from;
		window->size = size;
		at = 0;
	}
	barrier_var(at);
	return window->words[at % STACK_PAGE / sizeof(__u64)];
}

/* Leaves the call of the interpreter that a 3.11 entry frame began, or any 3.10 frame. */
static __always_inline bool python_leave_cframe(struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	__u64 outer = python_stack_word(loop, scratch->cframe + layout->cframe_previous);

	/* A new cframe is linked in a few instructions before its current frame is set. */
	if (!outer || (layout->frame_owner &&
		       python_stack_word(loop, outer + layout->current_frame) != scratch->frame))
		return false;
	runtime_push(&loop->walk->out, RUNTIME_BOUNDARY, scratch->cframe);
	scratch->cframe = outer;
	return true;
}

/* Before 3.11, frames are objects on the heap. */
static __always_inline bool python_read_frame(struct python_loop *loop, __u64 frame)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	__u64 *to = (__u64 *)scratch->frame_bytes;

	if (layout->frame_owner)
		return frame_window_read(loop->task, &scratch->window, to, layout->frame_size,
					 frame, true);
	if (!read_cache_fetch(loop->task, &scratch->cache, frame, layout->frame_size))
		return false;
	frame_copy(to, read_cache_object(&scratch->cache));
	return true;
}

/*
 * To throw into a chain of `yield from` or `await`, CPython links the generators as callers and
 * runs only the innermost. They belong with that one, so its boundary is lifted, to go back after
 * them.
 */
static __always_inline void python_lift_boundary(struct python_scratch *scratch,
						 struct runtime_frames *out)
{
	const struct python_layout *layout = &scratch->process.layout;
	const __u8 *frame = scratch->frame_bytes;
	__u32 calls_generator = scratch->in_generator;
	const struct runtime_frame *last;

	scratch->has_lifted = false;
	scratch->in_generator = layout->frame_owner
					? frame[layout->frame_owner] == PYTHON_OWNED_BY_GENERATOR
					: python_field(__u64, frame, layout->frame_generator) != 0;
	if (!(calls_generator & scratch->in_generator) || !layout->frame_stack_top ||
	    python_field(__s32, frame, layout->frame_stack_top) < 0)
		return;
	last = &out->frames[(out->stack.frame_count - 1u) % RUNTIME_MAX_FRAMES];
	if (!out->stack.frame_count || last->code != RUNTIME_BOUNDARY)
		return;
	scratch->has_lifted = true;
	scratch->lifted_place = last->place;
	out->stack.frame_count--;
}

/* Non-zero once the walk is over. */
static __always_inline long python_next_frame(struct python_loop *loop)
{
	struct python_scratch *scratch = loop->scratch;
	const struct python_layout *layout = &scratch->process.layout;
	struct runtime_frames *out = &loop->walk->out;
	__u64 frame = scratch->frame;

	if (!python_read_frame(loop, frame))
		return 1;
	scratch->frame = python_field(__u64, scratch->frame_bytes, layout->frame_previous);
	if (scratch->frame == scratch->base_frame)
		scratch->frame = 0;
	if (layout->frame_owner && !layout->frame_is_entry &&
	    scratch->frame_bytes[layout->frame_owner] >= PYTHON_OWNED_BY_C_STACK) {
		runtime_push(out, RUNTIME_BOUNDARY, frame);
	} else {
		python_lift_boundary(scratch, out);
		if (runtime_is_full(out))
			out->stack.end = STACK_TOO_DEEP;
		else if (!python_add_frame(loop))
			return 1;
		if (scratch->has_lifted)
			runtime_push(out, RUNTIME_BOUNDARY, scratch->lifted_place);
		else if (layout->frame_owner &&
			 (!layout->frame_is_entry || !scratch->frame_bytes[layout->frame_is_entry]))
			return scratch->frame ? 0 : 1;
		else if (!python_leave_cframe(loop))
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
	scratch->more_lines = scratch->over = scratch->in_generator = false;
	scratch->window.size = scratch->stack.size = 0;
	read_cache_begin_walk(&scratch->cache);
	__builtin_memset(scratch->files, 0, sizeof(scratch->files));
	out->stack.end = STACK_UNREADABLE; /* until the walk ends otherwise */
	bpf_loop(PYTHON_MAX_STEPS, python_step, &loop, 0);
}
