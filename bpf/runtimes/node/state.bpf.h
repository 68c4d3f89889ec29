/* What the steps of the Node walker share, and how they read V8's heap. */
#pragma once

#include "bpf/runtimes/describe.bpf.h"

#define NODE_WORDS 16
#define NODE_KNOWN_MAPS 32
#define NODE_KNOWN_STARTS 512
#define NODE_KNOWN_CALLS 512
#define NODE_LARGE_SCRIPTS 32
#define NODE_WINDOW 1024
#define NODE_QUEUE 4
#define NODE_UNREADABLE (-1)

/* What all of the versions have in common. */
#define NODE_HEAP_PAGE (256 * 1024) /* only a large array or string reaches past its end */
#define NODE_MAP_TYPE 12
#define NODE_ARRAY_LENGTH 8
#define NODE_ARRAY_DATA 16

enum node_state {
	NODE_OVER,
	NODE_AT_FRAME,
	NODE_SEARCHING,
	NODE_AT_CANDIDATE,
	NODE_AT_OPTIMIZED,
	NODE_AT_INLINED,
	NODE_AT_FUNCTION,
	NODE_AT_NEW_FUNCTION,
	NODE_AT_SCRIPT,
	NODE_AT_UNOPTIMIZED,
	NODE_AT_BASELINE,
	NODE_FRAME_DONE,
};

enum node_form {
	NODE_FORM_ARRAY,  /* a ByteArray, which becomes: */
	NODE_FORM_BYTES,  /* at a plain address */
	NODE_FORM_STRING, /* which becomes the same */
	NODE_FORM_SOURCE, /* a string, which becomes: */
	NODE_FORM_LINES,
};

/* A part of a description that is yet to be read from the target, and sent. */
struct node_transfer {
	__u64 id, address;
	__u32 size, done; /* in bytes */
	/* Of a string: its root, and which of the characters at `address` are wanted. */
	__u64 string;
	__u32 skip, run_end;
	__u8 form, part, width, hops;
};

/* How far the newlines of a script have been sent. */
struct node_progress {
	__u64 id;
	__u32 done, lines, era;
	__u64 unfinished_script, unfinished_seed; /* the seed is 0 unless there is more to send */
};

/* A frame, as it lies around its frame pointer. */
struct node_frame {
	__u64 bytecode_offset, bytecode, argument_count, function;
	__u64 context; /* or an even number, the type of a frame that is no function's */
	__u64 caller_fp, caller_pc;
};

/* What a frame has turned out to be. See callers.bpf.h. */
struct node_call {
	__u64 key, function, code_id;
	__u32 shared, place;
};

struct node_scratch {
	struct node_process process;
	__u64 seed;  /* of every id: it tells isolates apart */
	__u64 epoch; /* of the known calls; 0 if none is to be trusted */
	__u64 builtins[2];
	__u64 outermost_fp;
	__u32 state, after_function, after_script;

	/* The frame at hand. */
	__u64 pc, sp, fp;
	struct node_frame frame;
	__u64 frame_shared;    /* that of the function in it */
	__u64 call_key;	       /* 0 unless `pc` is sure to be its return address */
	__u8 is_innermost;     /* the thread is at `pc`, perhaps with no frame of its own */
	__u8 is_guess;	       /* `pc` may have nothing to do with this frame */
	__u8 is_script;	       /* the frame looks like a JavaScript function's */
	__u8 may_lack_inlined; /* its code could not be read */
	__u8 is_lasting;       /* what has been found holds for all frames with that key */
	__u8 start_is_guess, is_baseline, is_frameless, has_piece, is_new_script;
	__u64 start, search_end; /* of instructions that may hold the pc */
	__u64 code[NODE_WORDS], deopt[NODE_WORDS];
	__u64 code_id; /* for the frame; 0 leaves it as a native one */
	__u32 place, tier, inlined, inlined_count;

	/* The function at hand. */
	__u64 shared, scope, function_id;
	__u64 script, script_id, script_words[NODE_WORDS];
	__u64 object[NODE_WORDS], word;
	int type; /* of the object whose first word is `word` */

	struct node_transfer queue[NODE_QUEUE];
	__u32 queued, chunks_left;
	struct node_progress small_script;

	/* A copy of the stack. A frame that starts in the first `window_size` bytes is all in it.
	 */
	__u64 window_start, window_size;
	__u8 window[NODE_WINDOW + sizeof(struct node_frame)];

	/* The rest is kept from walk to walk. */
	__u32 losses;
	__u32 turn; /* the large script that the end of a walk looks at */
	struct node_progress large_scripts[NODE_LARGE_SCRIPTS];
	struct node_map {
		__u64 key;
		__u16 type;
	} maps[NODE_KNOWN_MAPS];
	__u16 starts[NODE_KNOWN_STARTS]; /* guesses, by pc: how far back its instructions start */
	struct node_call calls[NODE_KNOWN_CALLS / 2][2]; /* the later of a pair comes first */
};

struct node_loop {
	struct node_scratch *scratch;
	struct runtime_walk *walk;
	struct task_struct *task;
};

/* Makes NAME_step() of NAME(). A global function is verified once, but cannot be given a task. */
#ifdef STACK_OF_ANOTHER_TASK
#define NODE_STEP(name)                                           \
	static __noinline int name##_step(struct node_loop *loop) \
	{                                                         \
		name(loop, loop->scratch);                        \
		return 0;                                         \
	}
#else
#define NODE_STEP(name)                                                            \
	__noinline __weak int name##_global(struct node_scratch *scratch,          \
					    struct runtime_walk *walk)             \
	{                                                                          \
		if (scratch && walk)                                               \
			name(&(struct node_loop){ scratch, walk, NULL }, scratch); \
		return 0;                                                          \
	}                                                                          \
                                                                                   \
	static __always_inline int name##_step(struct node_loop *loop)             \
	{                                                                          \
		return name##_global(loop->scratch, loop->walk);                   \
	}
#endif

/* The time that a program takes to load grows with its size. */
#ifdef __bpf__
#define NODE_NO_UNROLLING _Pragma("nounroll")
#else
#define NODE_NO_UNROLLING
#endif

/* A word is a pointer to an object, plus 1, or else has a small integer in its upper half. */
#define node_is_object(word) ((word)&1)
#define node_integer(word) ((__u32)((word) >> 32))

static __always_inline __u64 node_field(const __u64 *words, __u64 offset)
{
	return words[offset / sizeof(*words) % NODE_WORDS];
}

static __always_inline __u32 node_field32(const __u64 *words, __u64 offset)
{
	return node_field(words, offset) >> (offset & 4) * 8;
}

/* 0 if it cannot be read. */
static __always_inline __u64 node_word(struct node_loop *loop, __u64 from)
{
	runtime_read(loop->task, &loop->scratch->word, sizeof(__u64), from);
	return loop->scratch->word;
}

static __always_inline __u64 node_member(struct node_loop *loop, __u64 object, __u64 offset)
{
	return node_word(loop, object - 1 + offset);
}

static __always_inline void node_find_type(struct node_loop *loop, struct node_scratch *scratch)
{
	/* The collector leaves the new address in the first word of an object that it has moved. */
	__u64 map = node_is_object(scratch->word) ? scratch->word : node_word(loop, scratch->word);
	struct node_map *known = &scratch->maps[runtime_mix(0, map) % NODE_KNOWN_MAPS];

	if (known->key != (map ^ scratch->seed)) {
		known->key = 0;
		scratch->type = NODE_UNREADABLE;
		if (runtime_read(loop->task, &known->type, sizeof(known->type),
				 map - 1 + NODE_MAP_TYPE))
			return;
		known->key = map ^ scratch->seed;
	}
	scratch->type = known->type;
}
NODE_STEP(node_find_type)

/*
 * Reads fields of an object, which may have fewer than that. If it is the last in its page, what
 * follows is not mapped. Zero on success.
 */
static __always_inline long node_read_fields(struct node_loop *loop, __u64 *words, const __u32 size,
					     __u64 from)
{
	__u64 left = NODE_HEAP_PAGE - from % NODE_HEAP_PAGE;

	barrier_var(left);
	if (left > size)
		left = size;
	return runtime_read(loop->task, words, left, from);
}

/* Reads the start of an object, and returns its instance type or NODE_UNREADABLE. */
static __always_inline int node_read(struct node_loop *loop, __u64 *words, __u32 size, __u64 object)
{
	if (node_read_fields(loop, words, size, object - 1))
		return NODE_UNREADABLE;
	loop->scratch->word = words[0];
	node_find_type_step(loop);
	return loop->scratch->type;
}

#define node_read_as(loop, type, words, size, object) \
	(node_read(loop, words, size, object) == (loop)->scratch->process.types[type])

/* Whether the pc is in V8 itself, such as its interpreter, and not in code that it has made. */
static __always_inline bool node_is_v8(const struct node_scratch *scratch, __u64 pc)
{
	return pc - scratch->process.text_start < scratch->process.text_size ||
	       pc - scratch->builtins[0] < (__u32)scratch->builtins[1];
}
