/*
 * The contract between the BPF programs and user space. A mode's own events are in events_MODE.h.
 */
#pragma once

#include "base/mode.h"
#include "bpf/arch/unwind_rule.h"

#include <linux/types.h>

/* An event's `mode` is an enum mode, or this for the capture itself. */
#define EVENT_MODE_CORE MODE_COUNT
#define EVENT_MODE_COUNT (MODE_COUNT + 1)

/* Starts every record of the per-CPU rings. Pids are those of our pid namespace. */
struct event_header {
	__u64 time_ns;
	__u32 tid;
	__u32 cpu : 20;
	__u32 mode : 4;
	__u32 kind : 8; /* the mode's own */
};

#define STACK_MAX_USER 1024
#define STACK_MAX_KERNEL 127
#define STACK_MAX_RETURNS 64 /* the kernel's limit of nested return probes */
#define STACK_MAX_FAR_FRAMES 170
#define STACK_MAX_BYTES (256 * 1024)
#define STACK_MAX_AREAS 4 /* of stack memory, besides that at the stack pointer */
#define STACK_AREA_SIZE (32 * 1024)
#define STACK_PAGE 4096 /* stacks are read in pieces of the smallest page that Linux has */

/* How the kernel's walk ended. */
enum stack_end {
	STACK_WHOLE,
	STACK_SHIPPED, /* a struct stack_rest follows the addresses */
	STACK_TOO_DEEP,
	STACK_UNREADABLE,
	STACK_32_BIT,
	STACK_BUSY,
};

/* Set in a user address that is the next instruction to run, as opposed to a return address. */
#define STACK_INTERRUPTED (1ULL << 63)

/*
 * Follows an event that has a stack. Then come the kernel's addresses and the user's, innermost
 * first.
 */
struct event_stack {
	__u64 space; /* the version of the address space that the kernel walked by */
	__u16 user_count;
	__u8 kernel_count;
	__u8 end;
	__u32 runtime_size; /* bytes of interpreter frames, which follow the addresses */
	__u32 pid;
	__u32 padding;
};

/* A return address that a return probe has replaced on the stack. */
struct stack_return {
	__u64 slot, address;
};

/* The two words at a frame pointer that lies outside the shipped bytes. */
struct stack_far_frame {
	__u64 address;
	__u64 words[2];
};

/*
 * What a worker needs to finish a walk. Then come the returns, the stack's bytes, those of the
 * other areas, and the far frames.
 */
struct stack_rest {
	struct unwind_registers registers; /* of the first frame that is not among the addresses */
	struct unwind_rule stub;	   /* for that frame, if the kernel knows it by its code */
	__u64 base;			   /* the address of the first byte */
	__u64 missing;			   /* a bit for each page that could not be read */
	__u64 areas[STACK_MAX_AREAS];	   /* the address of each one's first byte */
	__u32 areas_missing;		   /* like `missing` */
	__u32 area_count;
	__u64 trampoline; /* of return probes */
	/* Code with no unwind rule has a small frame, and is called from this range, if it is set.
	 */
	__u64 host_start, host_size;
	__u32 size;
	__u16 return_count;
	__u8 far_count;
	__u8 at_breakpoint; /* the pc may be one byte past the instruction that is to run */
};

/* Such a host's fibers start from a return address of 0. Elsewhere that is taken for damage. */
#define stack_starts_fiber(rest, cursor) \
	(!(cursor)->pc && (rest)->host_size && (cursor)->trust == UNWIND_TRUSTED)

/* The kinds of EVENT_MODE_CORE. */
enum core_kind {
	CORE_CRASH,
	CORE_COUNTERS,
	CORE_LAST_COUNTERS, /* the process is exiting */
	CORE_RUNTIME,
};

enum counter_kind {
	COUNTER_CPU,
	COUNTER_RESIDENT,
	COUNTER_PEAK_RESIDENT,
	COUNTER_MINOR_FAULTS,
	COUNTER_MAJOR_FAULTS,
	COUNTER_VOLUNTARY,
	COUNTER_INVOLUNTARY,
	COUNTER_COUNT,
};

/* Of the thread's whole process, since its start. */
struct event_counters {
	struct event_header header;
	__u64 values[COUNTER_COUNT];
};

/* A target is dying of a signal. The thread's stack follows. */
struct event_crash {
	struct event_header header;
	__u64 signal;
};
