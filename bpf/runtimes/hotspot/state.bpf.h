/* What the parts of HotSpot's walker share. */
#pragma once

#include "bpf/runtimes/describe.bpf.h"

/* After that, which gives it barrier_var(). */
#include "bpf/arch/hotspot_frames.h"

#define HOTSPOT_MAX_HEAPS 3
#define HOTSPOT_KNOWN_VMS 4
#define HOTSPOT_KNOWN_THREADS 64
#define HOTSPOT_SYMBOL_HEAD 64
#define HOTSPOT_WINDOW 2048

struct hotspot_heap {
	struct code_range code;
	__u64 segment_map;
};

/* What does not change once a JVM runs Java code. */
struct hotspot_vm {
	__u64 key; /* of the process */
	__u64 call_stub_return;
	struct code_range code, interpreter;
	struct hotspot_heap heaps[HOTSPOT_MAX_HEAPS];
	__u32 segment_shift;
	__u16 offsets[HOTSPOT_FIELD_COUNT];
};

/* Where a thread last left Java code. */
struct hotspot_anchor {
	__u64 sp, pc, fp;
};

/* What the next turn of the walk's loop does. */
enum hotspot_task {
	HOTSPOT_START_FRAME,
	HOTSPOT_FIND_BLOB,
	HOTSPOT_LEAVE_NMETHOD,
	HOTSPOT_LEAVE_STUB,
	HOTSPOT_LEAVE_JAVA,
	HOTSPOT_SEARCH_PCS,
	HOTSPOT_READ_SCOPE,
	HOTSPOT_ADD_METHOD,
	HOTSPOT_FAIL,
	HOTSPOT_DONE,
};

/* What is known of a frame's pc. */
enum hotspot_pc {
	HOTSPOT_AFTER_JAVA_CALL, /* compiled code has a record of each such place */
	HOTSPOT_AFTER_OTHER_CALL,
	HOTSPOT_INTERRUPTED,
};

struct hotspot_scratch {
	struct hotspot_vm vm;
	__u32 task;

	/* The frame to look at next, and where its run of generated frames began. */
	__u32 pc_kind;
	__u64 pc, sp, fp, near_sp;

	/* Its blob. The bytes start with the header of the heap's block. */
	struct hotspot_heap heap;
	__u64 segment, blob;
	__u64 nmethod_size; /* 0 unless the bytes are an nmethod's */
	__u8 blob_bytes[HOTSPOT_BLOB_ROOM + sizeof(__u64)];

	/* The search for a pc's record in an nmethod, and the methods that it leads to. */
	__u64 nmethod_key, pcs, site_id;
	__u32 low, high;
	__s32 wanted;
	struct {
		__s32 offset;
		__u32 scope;
	} record, probe;
	__u8 must_match, in_site;
	struct runtime_piece site;

	/* The method to add. It is at one of two bytecode pointers, or else at the index. */
	__u64 method, bytecodes[2];
	__u32 index;
	/* Of the last method. */
	__u64 last_method, last_id, constant, pool, class_name, class_key;
	__u8 const_bytes[HOTSPOT_STRUCT_ROOM + sizeof(__u64)];
	__u8 pool_bytes[HOTSPOT_STRUCT_ROOM + sizeof(__u64)];

	union {
		__u64 word, words[HOTSPOT_SYMBOL_HEAD / sizeof(__u64)];
		struct hotspot_interpreter_frame frame;
		struct hotspot_link link;
		struct hotspot_anchor anchor;
		struct hotspot_code code;
	};
	__u64 thread;

	/* Of the stack. Set the size to 0 before a walk. */
	__u64 window_start, window_size;
	__u8 window[HOTSPOT_WINDOW + sizeof(struct hotspot_interpreter_frame)];

	struct hotspot_vm known_vms[HOTSPOT_KNOWN_VMS];
	__u64 known_threads[HOTSPOT_KNOWN_THREADS]; /* guesses, by thread pointer */
};

struct hotspot_loop {
	struct hotspot_scratch *scratch;
	struct runtime_walk *walk;
	struct task_struct *task;
};

#define hotspot_layout(loop) (&(loop)->walk->process.hotspot.layout)
#define hotspot_offset(loop, field) ((loop)->scratch->vm.offsets[HOTSPOT_##field])
#define hotspot_register(loop, number) ((loop)->walk->registers.value[number])
#define hotspot_in_code(loop, address) code_range_has((loop)->scratch->vm.code, address)

/* Reads into a member of the scratch. True on success. */
#define hotspot_read(loop, member, from)                                                       \
	(runtime_read((loop)->task, &(loop)->scratch->member, sizeof((loop)->scratch->member), \
		      from) == 0)

/* The same for memory on the stack, where the callers' frames lie just above. */
#define hotspot_read_stack(loop, member, from)                      \
	hotspot_copy_stack(loop, (__u64 *)&(loop)->scratch->member, \
			   sizeof((loop)->scratch->member), from)

static __always_inline bool hotspot_copy_stack(struct hotspot_loop *loop, __u64 *to,
					       const __u64 size, __u64 from)
{
	struct hotspot_scratch *scratch = loop->scratch;
	__u64 at = from - scratch->window_start;

	if (at >= HOTSPOT_WINDOW || at + size > scratch->window_size) {
		/* Up to a boundary that is in the same page as the last byte. */
		__u64 extent = size + (-(from + size) & (HOTSPOT_WINDOW - 1));

		scratch->window_start = from;
		scratch->window_size = extent;
		if (runtime_read(loop->task, scratch->window, extent, from))
			scratch->window_size = 0;
		at = 0;
	}
	barrier_var(at);
	at %= HOTSPOT_WINDOW;
	for (__u64 i = 0; i < size / sizeof(*to); i++)
		to[i] = ((const __u64 *)(scratch->window + at))[i];
	return scratch->window_size != 0;
}

/* A field of a structure that has been read into one of the scratch's arrays. */
#define hotspot_get(type, bytes, offset) \
	(*(const type *)((bytes) + ((offset) & (sizeof(bytes) - sizeof(__u64) - 1))))
#define hotspot_blob(loop, type, field)                \
	hotspot_get(type, (loop)->scratch->blob_bytes, \
		    hotspot_layout(loop)->block_size + hotspot_offset(loop, field))

/* 0 if it cannot be read. It overwrites the first word of the scratch's union. */
static __always_inline __u64 hotspot_word(struct hotspot_loop *loop, __u64 from)
{
	runtime_read(loop->task, &loop->scratch->word, sizeof(__u64), from);
	return loop->scratch->word;
}

#define hotspot_field(loop, base, field) hotspot_word(loop, (base) + hotspot_offset(loop, field))
#define hotspot_variable(loop, name) \
	hotspot_word(loop, (loop)->walk->process.hotspot.variables[HOTSPOT_##name])
