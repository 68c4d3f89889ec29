/* CPython's part of events_runtime.h. */
#pragma once

#include "bpf/abi/events.h"

/* Where one version keeps things: offsets, named STRUCT_FIELD, and sizes. */
struct python_layout {
	__u16 runtime_interpreters;
	__u16 interpreter_next, interpreter_threads;
	__u8 thread_next, thread_id;
	__u8 thread_cframe; /* 0: there is none, and `current_frame` is the thread's own field */
	__u8 thread_base_frame; /* 0: the outermost frame has no such sentinel for a caller */
	__u8 current_frame, cframe_previous;
	__u8 frame_code, frame_previous, frame_instruction, frame_size;
	__u8 frame_owner; /* 0: frames are objects, each with a call of the interpreter to itself */
	__u8 frame_is_entry;  /* 0: an entry is a frame of its own, on the C stack */
	__u8 frame_generator; /* where frames are objects */
	__u8 frame_stack_top; /* -1 while the interpreter runs the frame; 0: nothing tells that */
	__u8 code_first_line, code_file, code_name, code_lines, code_first_traceable, code_size;
	__u8 code_version;	      /* 0: code objects are not numbered */
	__u8 frame_copy, code_copies; /* 0: threads do not have their own copies of the bytecode */
	__u8 ascii_size, unicode_size;
	__u8 string_kind_bit;
	__u8 object_extra; /* by how much a free-threaded build's object header is longer */
};

struct python_process {
	__u64 runtime; /* the address of _PyRuntime */
	struct python_layout layout;
};

/* What all of those versions have in common, once `object_extra` is added. */
#define PYTHON_OBJECT_TYPE 8
#define PYTHON_OBJECT_LENGTH 16
#define PYTHON_TYPE_SIZES 32 /* tp_basicsize and tp_itemsize */
#define PYTHON_INSTRUCTION_SIZE 2

enum python_part {
	PYTHON_NAME,
	PYTHON_FILE,
	PYTHON_LINES,
	PYTHON_PART_COUNT,
};

/* The `width` of a line table that is made of pairs of bytes, as in 3.10. */
#define PYTHON_LINE_PAIRS 2
#define PYTHON_MAX_PIECES 32 /* of a line table */
