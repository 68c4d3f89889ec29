/* CPython's part of events_runtime.h. */
#pragma once

#include "bpf/abi/events.h"

/* Where one version keeps things: offsets, named STRUCT_FIELD, and sizes. */
struct python_layout {
	__u16 runtime_interpreters;
	__u16 interpreter_next, interpreter_threads;
	__u8 thread_next, thread_id;
	__u8 thread_cframe; /* 0: there is none, and `current_frame` is the thread's own field */
	__u8 current_frame, cframe_previous;
	__u8 frame_code, frame_previous, frame_instruction, frame_owner;
	__u8 frame_is_entry; /* 0: an entry is a frame of its own, on the C stack */
	__u8 code_first_line, code_file, code_name, code_lines, code_first_traceable, code_size;
	__u8 ascii_size, unicode_size;
};

struct python_process {
	__u64 runtime; /* the address of _PyRuntime */
	struct python_layout layout;
};

/* What all of those versions have in common. */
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

#define PYTHON_MAX_PIECES 32 /* of a line table */
