/*
 * What a trace holds: definitions, which have ids, and events, which refer to them. Writer and
 * reader use the same structs. Id 0 means none. Texts are never NULL when read, "" standing for
 * unknown, and are untrusted. Enums are stored in files: append only, and expect to read values
 * that a later version added (but for an event's kind, a mode and a stack's `partial`).
 */
#pragma once

#include "base/mode.h"
#include "base/wait_cause.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TRACE_MAX_DEPTH 4096   /* frames in a stack, inline ones included */
#define TRACE_MAX_TEXT 16384   /* a longer text is cut */
#define TRACE_MAX_NUMBERS 4096 /* and so is a longer list */
#define TRACE_MAX_LABELS 256

/* In the header of a merged trace: the host or label differs among its processes. */
#define TRACE_VARIOUS "(various)"

struct trace_label {
	const char *key, *value;
};

struct trace_header {
	uint32_t format_version; /* set by the reader */
	uint32_t modes;		 /* MODE_BIT()s */
	const char *name;	 /* of the capture */
	const char *host, *kernel, *producer;
	const char *options; /* as they would be typed */
	uint64_t start_ns;   /* when this file's time begins */
	uint64_t wall_ns;    /* CLOCK_REALTIME at start_ns */
	uint64_t sample_period_ns;
	uint32_t cpu_count;
	const struct trace_label *labels;
	size_t label_count;
};

/* Definitions */

enum trace_object_kind {
	TRACE_OBJECT_FILE,
	TRACE_OBJECT_KERNEL, /* "[kernel]", or a module; offsets are never addresses */
	TRACE_OBJECT_VDSO,
	TRACE_OBJECT_ANONYMOUS, /* code with no file, such as a JIT's; offsets are addresses */
	TRACE_OBJECT_SCRIPT,	/* an interpreter's frames */
};

struct trace_object {
	const char *path;
	const char *build_id; /* hexadecimal */
	uint32_t kind;
};

struct trace_function {
	const char *name;   /* demangled; without one it is shown as OBJECT+0xOFFSET */
	const char *symbol; /* mangled, if that differs */
	const char *file;
	uint32_t line;
	uint32_t object;
	uint64_t offset; /* of its first byte in the object's file; 0 for an inlined one */
	uint32_t ticket; /* a late name takes its place; always 0 when read */
};

enum trace_frame_flags {
	TRACE_FRAME_INLINE = 1 << 0, /* inlined into the frame that precedes it in the stack */
};

struct trace_frame {
	uint32_t function;
	uint32_t flags;
	uint64_t offset; /* in the object's file; for a caller, the call's last byte */
	const char *file;
	uint32_t line;
	uint32_t ticket; /* as a function's */
};

/* Why a stack does not reach its thread's first frame. */
enum trace_partial {
	TRACE_WHOLE,
	TRACE_PARTIAL_TOO_DEEP,
	TRACE_PARTIAL_UNREADABLE, /* the stack's memory */
	TRACE_PARTIAL_NO_UNWIND_DATA,
	TRACE_PARTIAL_UNKNOWN_CODE, /* an address in no mapping */
	TRACE_PARTIAL_BAD_RULE,
	TRACE_PARTIAL_REMAPPED, /* code was replaced while the kernel walked it */
	TRACE_PARTIAL_32_BIT,
	TRACE_PARTIAL_BUSY,    /* no scratch memory was free */
	TRACE_PARTIAL_DAMAGED, /* set by the reader: the file has lost the callers */
	TRACE_PARTIAL_COUNT,
};

/* Stacks form trees. A root has depth 0, no frame and no parent; there is one per trace_partial. */
struct trace_stack {
	uint32_t parent; /* the stack of the caller */
	uint32_t frame;	 /* the innermost */
	uint32_t depth;
	uint32_t partial;
};

/* One program in one process: an exec starts another with the same pid and start_ns. */
#define TRACE_SHORT_ID 12 /* characters of a container's id, as its engine shows it */

struct trace_process {
	uint32_t pid;
	uint64_t start_ns;
	const char *name;
	const char *container_id, *container_name, *pod_uid, *unit;
	const char *pod, *namespace; /* as Kubernetes names them */
	const char *image;
	/* Where it was recorded: see labels.h. If there is no host, a reader takes the header's. */
	const char *host, *labels;
	const char *replica_of; /* its container's service, under Compose or Swarm */
	uint32_t parent;	/* the pid that forked it, or that it had when it was found */
	const char *command;	/* see command_line.h */
	uint32_t is_command;	/* it is the one that `record` ran */
};

struct trace_thread {
	uint32_t process;
	uint32_t tid;
	const char *name;
};

/* Events */

enum trace_kind {
	TRACE_SAMPLE = 1,
	TRACE_LOST,
	TRACE_NOTICE,
	TRACE_COUNTER,
	TRACE_CALL,
	TRACE_CALL_STATS,
	TRACE_PROBE_NOTE,
	TRACE_COVERAGE_SITE,
	TRACE_COVERAGE_HIT,
	TRACE_GPU,
	TRACE_CRASH,
	TRACE_LATE_NAME,
	TRACE_GAP,
	TRACE_GPU_DISPATCH,
	TRACE_GPU_COMPLETION,
	TRACE_WAIT,
	TRACE_EXIT, /* the event's process has ended; it has no fields */
	TRACE_MEMORY,
	TRACE_MEMORY_ACCOUNT,
	TRACE_KIND_COUNT,
};

enum trace_thread_state {
	TRACE_RUNNING,
	TRACE_SLEEPING,
	TRACE_IO_WAIT,
	TRACE_RUNNABLE,
};

struct trace_sample {
	uint32_t stack;
	uint32_t cpu;
	uint32_t state;
	uint32_t extra_periods; /* it stands for this many sample periods, plus one */
	uint32_t waker;		/* a thread */
};

/* Events that never reached the writer, since the last such record. */
struct trace_lost {
	uint32_t mode;
	uint64_t count;
};

#define TRACE_NOTICE_PAUSED "paused"
#define TRACE_NOTICE_RESUMED "resumed"

/* Something that the user was warned of, or a mark such as a pause. */
struct trace_notice {
	const char *text;
	uint64_t hole_ns; /* in a merged trace: nothing was recorded for so long from here */
	/* The path of the file whose stacks lack what the text says, or empty. Such a one is
	 * pinned. */
	const char *object;
};

/* A measurement of the event's process, or with no thread of the host or a device. */
struct trace_counter {
	const char *name, *unit;
	int64_t value;
};

/* The event's thread is dying of a signal. */
struct trace_crash {
	uint32_t signal;
	uint32_t stack;
};

enum trace_late {
	TRACE_LATE_FRAME,
	TRACE_LATE_FUNCTION,
};

/* What a frame or function with this ticket turned out to be. Readers apply these unseen. */
struct trace_late_name {
	uint32_t ticket;
	uint32_t stack; /* for a frame: it, and those that are inlined in it */
	uint32_t function;
	uint32_t interim; /* a better answer is to come */
};

/* Stored in files: append only. docs/probes.md explains each. */
enum trace_gap_reason {
	TRACE_GAP_NONE, /* never stored */
	TRACE_GAP_LATE, /* never stored: what readers make of a TRACE_PROBE_LATE note */
	TRACE_GAP_NEW_FILE,
	TRACE_GAP_NEW_PROCESS,
	TRACE_GAP_SHARED_FILE,
	TRACE_GAP_TOO_MANY_PROCESSES,
	TRACE_GAP_DEBUGGER,
	TRACE_GAP_FILE_WRITTEN,
	TRACE_GAP_REFUSED,
	TRACE_GAP_REASON_COUNT,
};

/* A process had a file with chosen functions mapped, and no probes in it. It may come in pieces. */
struct trace_gap {
	uint64_t duration_ns;
	uint32_t pid, reason, mode;
	const char *object; /* the file's path */
};

/* A list of numbers. One that was read is valid until the next event. */
struct trace_numbers {
	const uint64_t *items;
	size_t count;
};

#include "trace/records_calls.h"
#include "trace/records_coverage.h"
#include "trace/records_gpu.h"
#include "trace/records_memory.h"
#include "trace/records_sampling.h"

struct trace_event {
	uint32_t kind;
	uint32_t thread;
	uint64_t time_ns; /* for something that lasts, its end */
	union {
		struct trace_sample sample;
		struct trace_lost lost;
		struct trace_notice notice;
		struct trace_counter counter;
		struct trace_crash crash;
		struct trace_gap gap;
		struct trace_late_name late_name;
		struct trace_call call;
		struct trace_call_stats call_stats;
		struct trace_probe_note probe_note;
		struct trace_coverage_site coverage_site;
		struct trace_coverage_hit coverage_hit;
		struct trace_gpu gpu;
		struct trace_gpu_dispatch gpu_dispatch;
		struct trace_gpu_completion gpu_completion;
		struct trace_memory memory;
		struct trace_memory_account memory_account;
		struct trace_wait wait;
	};
};

/* Samples, calls, first hits and GPU events; not bookkeeping. */
struct trace_counts {
	uint64_t recorded, lost, filtered, overwritten;
	uint64_t
		untimed; /* of the lost: calls whose end was not seen, which no buffer would keep */
	uint64_t whole_stacks, partial_stacks;
};

static inline void trace_counts_add(struct trace_counts *sum, const struct trace_counts *more)
{
	sum->recorded += more->recorded;
	sum->lost += more->lost;
	sum->untimed += more->untimed;
	sum->filtered += more->filtered;
	sum->overwritten += more->overwritten;
	sum->whole_stacks += more->whole_stacks;
	sum->partial_stacks += more->partial_stacks;
}
