/* Node's part of events_runtime.h. It is all about V8, the engine. */
#pragma once

#include "bpf/abi/thread_local.h"

/* Where one version keeps things, named STRUCT_FIELD. Offsets are in bytes. */
struct node_layout {
	__u16 isolate_fast_call_pc, isolate_fast_call_fp, isolate_exit_fp, isolate_entry_sp;
	__u8 entry_saves_fast_call; /* JavaScript can be entered from a fast C call */
	__u8 function_shared;
	__u8 shared_scope, shared_script, shared_literal_id;
	__u8 scope_variables;
	__u8 scope_start; /* 0: it follows the names */
	__u8 bytecode_positions, bytecode_size;
	__u8 stream_size;
	__u8 stream_relocations; /* 0: those of Maglev's code cannot be decoded */
	__u8 code_data, code_positions, code_flags, code_instruction_size;
	__u8 baseline_kind; /* Maglev's and TurboFan's follow it */
	__u8 deopt_literals, deopt_id, deopt_shared, deopt_inlinings, deopt_exits;
	__u8 deopt_wraps_shared;
};

/* The instance types that the walker checks for. */
enum node_type {
	NODE_TYPE_SHARED,
	NODE_TYPE_SCOPE,
	NODE_TYPE_SCRIPT,
	NODE_TYPE_DEBUG_INFO,
	NODE_TYPE_BYTECODE,
	NODE_TYPE_CODE,
	NODE_TYPE_COUNT,
};

struct node_process {
	__u64 text_start, text_size; /* V8's own machine code */
	struct thread_local_place isolate;
	__u64 bytecode_sizes;
	__u32 bytecode_sizes_size;
	__u32 isolate_builtins; /* the offset of the start and size of its copy of the builtins */
	__u32 isolate_full_collections; /* the offset of their count; 0 if it is not known */
	__u16 types[NODE_TYPE_COUNT];
	struct node_layout layout;
};

/* What a description is of. A frame's code is any of these but a script. */
enum node_kind {
	NODE_SCRIPT,
	NODE_FUNCTION,	/* its parent is its script. The frame has no place. */
	NODE_BYTECODE,	/* its parent is its function. A place is an offset in the bytecode. */
	NODE_BASELINE,	/* its parent is its bytecode. A place is an offset in the instructions. */
	NODE_OPTIMIZED, /* its parent is its function. Likewise. */
	NODE_MAGLEV,	/* the same, with other tables */
};

/* In optimized code's, the id of each inlined function follows. */
struct node_head {
	__u32 kind;
	/* Of a function, in characters; of a script, in lines; of the safepoints in NODE_BODY. */
	__s32 start;
	__u64 parent;
};

enum node_part {
	NODE_HEAD,
	NODE_NAME = 1,	    /* of a script or a function */
	NODE_NEWLINES = 2,  /* of a script: struct node_newlines */
	NODE_POSITIONS = 1, /* V8's table from places to source, or for baseline code to bytecode */
	NODE_INLININGS = 2, /* of optimized code */
	NODE_OPCODES = 2,   /* of baseline code: its bytecode */
	NODE_OPCODE_SIZES = 3,
	NODE_RELOCATIONS = 1, /* of Maglev's code */
	NODE_BODY = 3,	      /* its instructions, and the tables that follow them */
};

#define NODE_NO_PLACE 0xffffffffU
#define NODE_CHUNK 1024

/* For each NODE_CHUNK bytes of source. A newline's last byte has its bit set. */
struct node_newlines {
	__u64 before;
	__u8 bits[NODE_CHUNK / 8];
};
