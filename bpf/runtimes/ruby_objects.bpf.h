/* CRuby's structures as all known versions have them, the walker's state, and reading objects. */
#pragma once

#include "bpf/arch/jump_buffer.h"
#include "bpf/runtimes/describe.bpf.h"
#include "bpf/runtimes/frame_window.bpf.h"

#define RUBY_LOWEST_OBJECT 4096
#define RUBY_TYPE_MASK 0x1f
#define RUBY_T_CLASS 0x02
#define RUBY_T_MODULE 0x03
#define RUBY_T_STRING 0x05
#define RUBY_T_ARRAY 0x07
/* The VM's internal objects share one type, and have a second one. */
#define RUBY_INTERNAL_MASK 0xf01f
#define RUBY_SPECIAL_VARIABLES 0x201a
#define RUBY_METHOD_ENTRY 0x601a
#define RUBY_INSTRUCTIONS 0x701a

#define RUBY_STRING_ON_HEAP 0x2000
#define RUBY_ARRAY_EMBEDDED 0x2000
#define RUBY_SHORT_LENGTH(flags) ((flags) >> 14 & 0x1f)

/* The kind of a frame is among the flags of its environment. */
#define RUBY_FRAME_KIND 0x7fff0001
#define RUBY_FRAME_TOP 0x44440001
#define RUBY_FRAME_C_METHOD 0x55550001
#define RUBY_FRAME_C_BLOCK 0x66660001
#define RUBY_FRAME_EVAL 0x77770001
#define RUBY_FRAME_DUMMY 0x79990001
#define RUBY_ENV_OUTERMOST 0x02
#define RUBY_FRAME_FINISH 0x20 /* rb_vm_exec() returns when this frame does */

#define RUBY_METHOD_TYPE 0xf
#define RUBY_METHOD_BLOCK 4 /* made by define_method */

/* The start of any object. Each has at least this size. */
struct ruby_object {
	__u64 flags, klass;
	union {
		__u64 words[3];
		struct {
			__u64 length, bytes;
		} string;
		struct {
			__u64 length, capacity, items;
		} array;
		struct {
			__u64 definition, called_id, owner;
		} method;
		__u64 body;
	};
};

struct ruby_context {
	__u64 stack, stack_words, frame, tag;
};

struct ruby_frame {
	__u64 pc, sp, instructions, self, environment;
};

/* A frame points to the last of these. */
struct ruby_environment {
	__u64 method, outer, flags;
};

/* What a C function pushes to catch exceptions. It lies on the C stack. */
struct ruby_tag {
	__u64 tag, value;
	struct builtin_jump_buffer buffer;
	__u64 previous;
};

struct ruby_glibc_tag {
	__u64 tag, value;
	struct glibc_jump_buffer buffer;
	__u64 previous;
};

struct ruby_definition {
	__u64 type, body[3], id, serial;
};

struct ruby_body {
	__u32 type, word_count;
	__u64 start, parameters[6];
	__u64 path, base_label, label;
	__u32 first_line;
};

struct ruby_line_table {
	__u64 entries, positions;
	__u32 entry_count;
	__u64 index;
};

/* The names of an object's variables: those of the parent shape, and one more. */
struct ruby_shape {
	__u64 edges, id;
	__u32 variable_count, capacity;
	__u8 type;
	__u32 parent;
};

struct ruby_range {
	__u64 from, size;
};

enum ruby_step {
	RUBY_COUNT_TAG,
	RUBY_NEXT_FRAME,
	RUBY_FIND_METHOD,
	RUBY_IDENTIFY,
	RUBY_FIND_CLASS,
	RUBY_NEXT_VARIABLE,
	RUBY_READ_CLASS,
	RUBY_READ_CODE,
	RUBY_FIND_FILE,
	RUBY_READ_FILE,
	RUBY_READ_LINES,
	RUBY_READ_LABEL,
	RUBY_DESCRIBE,
	RUBY_SEND_LINES,
	RUBY_END_FRAME,
	RUBY_PLACE_FRAMES,
	RUBY_OVER,
};

#define RUBY_NO_METHOD 1
#define RUBY_BATCH 1024 /* bytes of frames that are read at once */

struct ruby_scratch {
	struct ruby_process process;
	struct ruby_context context;
	__u64 stack_end;
	__u32 step, steps_taken;
	__u32 failed; /* some read for the frame at hand has */

	/* Calls of rb_vm_exec(), as the tags and the frames count them. */
	__u32 tagged_calls, framed_calls;
	__u64 tag_address, outermost_tag, pointer_guard;
	__u32 has_all_tags;
	__s32 surplus_tags;
	__u32 is_in_group;	     /* the last frame has no boundary yet */
	__u32 placed, last_boundary; /* indexes of frames; the first is of the next to be placed */
	__u32 end;

	/* Of the frame at hand. */
	struct ruby_frame frame;
	union {
		struct ruby_environment environment;
		__u64 environment_words[FRAME_WINDOW_FRAME / sizeof(__u64)];
	};
	struct ruby_definition definition;
	__u64 flags, code;
	__u64 method, method_owner; /* the entry that `definition` is of, or RUBY_NO_METHOD */
	__u64 owner, class_name;
	__u32 nesting, is_in_eval, has_lasting_id;
	struct ruby_head head;
	struct ruby_body body;
	struct ruby_line_table lines;
	struct ruby_range unsent, unsent_next;

	/* The search among a class's instance variables. */
	__u64 variables, shapes, shape;
	__u32 variables_left, wants_class;
	struct ruby_shape shape_bytes;

	__u64 batch_start, batch_size;
	__u8 batch[RUBY_BATCH + sizeof(struct ruby_frame)];
	struct frame_window environments;

	__u64 word;
	struct ruby_object object;
	struct ruby_tag tag;
	struct ruby_glibc_tag glibc_tag;
};

struct ruby_loop {
	struct ruby_scratch *scratch;
	struct runtime_walk *walk;
	struct task_struct *task;
};

/*
 * A read that fails gives zeros, and is noted. Going on without a branch leaves the verifier one
 * path where it would have a dozen.
 */
#define ruby_read(loop, to, from) \
	((loop)->scratch->failed |= runtime_read((loop)->task, to, sizeof(*(to)), from))

static __always_inline __u64 ruby_word(struct ruby_loop *loop, __u64 from)
{
	ruby_read(loop, &loop->scratch->word, from);
	return loop->scratch->word;
}

/* Reads it into the scratch. A value that is no pointer, such as nil or 7, has no flags. */
static __always_inline __u64 ruby_flags(struct ruby_loop *loop, __u64 value)
{
	if (value % 8 || value < RUBY_LOWEST_OBJECT)
		return 0;
	ruby_read(loop, &loop->scratch->object, value);
	return loop->scratch->object.flags;
}

static __always_inline __u64 ruby_item(struct ruby_loop *loop, __u64 array, __u64 index)
{
	struct ruby_object *object = &loop->scratch->object;

	ruby_read(loop, object, array);
	loop->scratch->failed |= (object->flags & RUBY_TYPE_MASK) ^ RUBY_T_ARRAY;
	return ruby_word(loop, (object->flags & RUBY_ARRAY_EMBEDDED
					? array + offsetof(struct ruby_object, words)
					: object->array.items) +
				       index * sizeof(__u64));
}

/* Where a string's bytes are. */
static __always_inline struct ruby_range ruby_text(struct ruby_loop *loop, __u64 string)
{
	struct ruby_object *object = &loop->scratch->object;

	ruby_read(loop, object, string);
	loop->scratch->failed |= (object->flags & RUBY_TYPE_MASK) ^ RUBY_T_STRING;
	if (object->flags & RUBY_STRING_ON_HEAP)
		return (struct ruby_range){ object->string.bytes, object->string.length };
	if (loop->scratch->process.layout.has_short_slots)
		return (struct ruby_range){ string + offsetof(struct ruby_object, words),
					    RUBY_SHORT_LENGTH(object->flags) };
	return (struct ruby_range){ string + offsetof(struct ruby_object, string.bytes),
				    object->string.length };
}

#define RUBY_ID_SCOPE_BITS 4
#define RUBY_ID_OPERATORS 256 /* an ID below this has no scope */
#define RUBY_IDS_PER_ARRAY 512

/* The string that an ID stands for. The table has a string and a symbol for each. */
static __always_inline __u64 ruby_name_of(struct ruby_loop *loop, __u64 id)
{
	__u64 serial = id < RUBY_ID_OPERATORS ? id : id >> RUBY_ID_SCOPE_BITS;
	__u64 arrays = ruby_word(loop, loop->scratch->process.symbols);

	return ruby_item(loop, ruby_item(loop, arrays, serial / RUBY_IDS_PER_ARRAY),
			 serial % RUBY_IDS_PER_ARRAY * 2);
}
