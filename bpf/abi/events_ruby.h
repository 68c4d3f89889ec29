/* CRuby's part of events_runtime.h. */
#pragma once

#include "bpf/abi/thread_local.h"

/* Where a version keeps the name of a class, and the object that a singleton class belongs to. */
enum ruby_class_form {
	RUBY_CLASS_TABLE,  /* among its instance variables, which are in a hash table */
	RUBY_CLASS_SHAPE,  /* the same, but they are in an array, and a shape has their names */
	RUBY_CLASS_FIELDS, /* in fields of their own */
};

/* Where one version keeps things: offsets, named STRUCT_FIELD, and sizes. */
struct ruby_layout {
	__u16 singleton_flag;
	__u8 frame_size;
	__u8 body_lines;
	__u8 first_line_shift; /* 1 where that is a Fixnum */
	__u8 has_short_slots;  /* a short string has its length among its flags */
	__u8 class_form, class_name, class_attached;
};

struct ruby_process {
	struct thread_local_place context; /* ruby_current_ec */
	__u64 landing;			   /* where a longjmp comes back into rb_vm_exec() */
	__u64 symbols;			   /* the address of ruby_global_symbols.ids */
	__u64 vm;			   /* of ruby_current_vm_ptr, for RUBY_CLASS_SHAPE */
	__u16 vm_shapes;
	struct ruby_layout layout;
	__u8 uses_glibc_jumps; /* in place of __builtin_setjmp(), as a build for CET does */
};

enum ruby_part {
	RUBY_LABEL,
	RUBY_FILE,
	RUBY_HEAD,  /* a struct ruby_head, and then the name of the class */
	RUBY_LINES, /* an entry for each instruction, and then their index */
	RUBY_PART_COUNT,
};

/* A frame's place is the low half of its pc. A C function's head has only `is_singleton`. */
struct ruby_head {
	__u32 start;	  /* the low half of the address of the first instruction */
	__u32 word_count; /* of the instructions */
	__u32 entry_count;
	__u32 is_singleton;
};

#define RUBY_ENTRY_SIZE 12  /* it starts with the line */
#define RUBY_MAX_PIECES 128 /* of the lines */

/*
 * The index says how many instructions start at or before each word. It has those counts for the
 * first words, and then blocks with a bit for each word.
 */
#define RUBY_INDEX_DIRECT 54
#define RUBY_INDEX_PER_WORD 9
#define RUBY_BLOCK_BITS 512

struct ruby_index_block {
	__u32 rank;	  /* the count before the block */
	__u64 word_ranks; /* within the block: 9 bits for each word but the first */
	__u64 bits[RUBY_BLOCK_BITS / 64];
};
