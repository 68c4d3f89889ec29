/* PHP's part of events_runtime.h. */
#pragma once

#include "bpf/abi/thread_local.h"

/* Where one version keeps things: offsets in the executor's globals, and in a zend_op_array. */
struct php_layout {
	__u16 globals_frame;
	__u8 code_count, code_instructions, code_file, code_lines;
};

struct php_process {
	/* The address of executor_globals, or in a thread-safe build of executor_globals_offset. */
	__u64 globals;
	struct thread_local_place resources; /* the pointer that this offset is from */
	struct php_layout layout;
	__u8 is_thread_safe;
	__u8 instruction_register; /* where the interpreter keeps the innermost frame's; 0: none */
};

/* A frame's `place` is its line. A part that a function lacks is empty. */
enum php_part {
	PHP_NAME,
	PHP_FILE,
	PHP_CLASS,
	PHP_PART_COUNT,
};
