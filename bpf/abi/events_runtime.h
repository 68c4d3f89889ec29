/* The frames of interpreted languages: what the kernel is told of a process, and what it sends. */
#pragma once

#include "bpf/abi/bridges.h"
#include "bpf/abi/events_hotspot.h"
#include "bpf/abi/events_node.h"
#include "bpf/abi/events_php.h"
#include "bpf/abi/events_python.h"
#include "bpf/abi/events_ruby.h"

/* Each runtime, by its constant and by the name that its walker and its types begin with. */
/* clang-format off */
#define RUNTIMES(each) \
	each(RUNTIME_HOTSPOT, hotspot) \
	each(RUNTIME_NODE, node) \
	each(RUNTIME_PHP, php) \
	each(RUNTIME_PYTHON, python) \
	each(RUNTIME_RUBY, ruby)
/* clang-format on */

#define RUNTIME_KIND(kind, name) kind,
#define RUNTIME_PROCESS(kind, name) struct name##_process name;

enum runtime_kind {
	RUNTIMES(RUNTIME_KIND) RUNTIME_COUNT,
};

/* The function that runs bytecode, for a runtime that keeps no address on the native stack. */
struct runtime_evaluator {
	__u64 start;
	__u32 size;
	/*
	 * If not 0, the offset of an instruction in it that jumps to generated code, which then
	 * runs in the evaluator's own frame. A frame in shared anonymous memory is taken to be
	 * there.
	 */
	__u32 dispatch;
};

/* A return address that leads to that instruction, or 0. */
#define runtime_stand_in(evaluator) \
	((evaluator).dispatch ? (evaluator).start + (evaluator).dispatch + 1 : 0)

/*
 * `runtime_processes`, by pid. A fork inherits its entry. After an exec it is for user space to
 * drop: that hears of the new program's mappings before the exec's tracepoint fires. Until then the
 * old entry fails the walker's checks.
 */
struct runtime_process {
	__u32 kind;
	/* If set, its walker runs in the middle of the native walk: see bridges.h. */
	__u32 generates_code;
	struct code_range own_code; /* part of an ELF file that counts as generated, if any */
	struct runtime_evaluator evaluator; /* if its walker uses RUNTIME_EVALUATOR_CALL */
	struct code_range host_code;	    /* as in struct stack_rest */
	union {
		RUNTIMES(RUNTIME_PROCESS)
	};
};

#define RUNTIME_MAX_FRAMES 1024

/* Values of a frame's `code` that are no function's. */
enum {
	/*
	 * Follows the frames that one native call of the interpreter runs. `place` is an address in
	 * that call's native frame. Of stack addresses, only the low halves are sent.
	 */
	RUNTIME_BOUNDARY,
	/*
	 * The same, but `place` is in the frame of that call's caller. Its frames are left out if
	 * the native stack is whole and lacks that address, as while a thread switches between
	 * fibers.
	 */
	RUNTIME_CALLEE_BOUNDARY,
	/* The same, for frames that follow all native ones. It has no `place`. */
	RUNTIME_LAST_BOUNDARY,
	/*
	 * Instead, follows the frames that stand for one machine frame, which the native walk has
	 * found too and which is left out. `place` is an address in it.
	 */
	RUNTIME_MACHINE_FRAME,
	/* The same, unless that is the innermost: it is then a callee with no frame of its own. */
	RUNTIME_CALLER_FRAME,
	/* A boundary with no address: these are paired in order with the evaluator's frames. */
	RUNTIME_EVALUATOR_CALL,
	RUNTIME_UNNAMED,
	RUNTIME_FIRST_CODE,
};

struct runtime_frame {
	__u64 code;  /* identifies a function; a CORE_RUNTIME event has described it */
	__u32 place; /* within it */
} __attribute__((packed, aligned(4)));

/*
 * Starts the `runtime_size` bytes of an event_stack. Then come the frames, innermost first, and a
 * __u32 stack pointer for each of the user's addresses. If the stack was shipped, the used part of
 * a struct stack_bridges may follow, at the next multiple of 8.
 */
struct runtime_stack {
	__u16 frame_count;
	__u8 kind;
	__u8 end; /* enum stack_end */
	struct runtime_evaluator evaluator;
};

#define RUNTIME_PARTS 4
#define RUNTIME_PIECE 1024 /* a longer name is cut */
/* A function that is in use is described again this often, as a power of two of nanoseconds. */
#define RUNTIME_RESEND_SHIFT 34

/* CORE_RUNTIME: a piece of a description, with no thread. `size` bytes follow. */
struct event_runtime_piece {
	struct event_header header;
	__u64 code;
	__u32 first_line;
	__u32 offset; /* in its part */
	__u16 size;
	__u8 part;  /* what each holds is the runtime's own affair */
	__u8 width; /* of a character */
	__u8 cut;   /* the part goes on */
};
