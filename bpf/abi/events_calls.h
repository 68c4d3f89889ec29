/*
 * What calls.bpf.c shares with user space: its cookies, its events and the tables that are mapped.
 */
#pragma once

#include "bpf/abi/events_calls_values.h"
#include "userspace/base/duration_bucket.h"

enum calls_state {
	CALLS_OFF,
	CALLS_ON,
	CALLS_CLOSING, /* calls in flight may finish, with all that they call; no other begins */
};

/* Functions are numbered from 1 by user space. */
#define CALL_FUNCTIONS_MAX (1 << 22)
#define CALL_WORDS_ABOVE_MAX ((1 << 10) - 1)
#define CALL_ARGUMENTS 6
#define CALL_TEXT_SIZE 256
#define CALL_SYSTEM_CALLS 1024 /* their numbers are below this */

enum call_exit {
	CALL_EXIT_NONE,
	CALL_EXIT_RETURN,
	CALL_EXIT_JUMP,
	CALL_EXIT_CONDITIONAL_JUMP,
	CALL_EXIT_CONDITIONAL_RETURN,
	CALL_EXIT_CATCH, /* of no function: the entry of one that every C++ handler calls first */
};

enum call_site_flags {
	CALL_SITE_ENTRY = 1 << 0,
	CALL_SITE_RETURN_PROBE = 1 << 1, /* that is how the call will end */
	CALL_SITE_REPEATS = 1 << 2,	 /* the entry is also the head of a loop */
	CALL_SITE_GO = 1 << 3,
	CALL_SITE_ROAMS = 1 << 4, /* the process may leave a stack and come back, on any thread */
	CALL_SITE_ARGUMENTS = 1 << 5,
	CALL_SITE_TEXT = 1 << 6,       /* the first argument is a string to keep */
	CALL_SITE_TRACED = 1 << 7,     /* the tail call goes to a function that is traced too */
	CALL_SITE_STANDBY = 1 << 8,    /* an exit only for calls that are marked so */
	CALL_SITE_FROM_FRAME = 1 << 9, /* `words_above` counts from the frame pointer */
	CALL_SITE_AFTER_CALL =
		1 << 10,	       /* a return site: it ends a call that has made a tail call */
	CALL_SITE_STEPPED = 1 << 11,   /* the kernel cannot emulate the instruction */
	CALL_SITE_REMOVABLE = 1 << 12, /* the budget may take the probe out */
	CALL_SITE_PLANNED = 1 << 13,   /* it has values, or is an end of a span */
	CALL_SITE_ENDS_SPAN = 1 << 14,
	CALL_SITE_SILENT = 1 << 15, /* an instant that is neither recorded nor counted */
};

/* The cookie of a probe. One site can be both an entry and an exit. */
union call_site {
	struct {
		__u32 function : 22;
		__u32 words_above : 10; /* from the stack pointer up to the return address */
		__u16 flags;
		__u8 generation; /* of the set: rises when one is replaced */
		__u8 exit : 4, condition : 4;
	};
	__u64 cookie;
};

/* The cookie of a guard is a number of pages, or this: grant the return probe to every target. */
#define CALL_GUARD_ANY_TARGET (~0ULL)

enum call_event_kind {
	CALL_EVENT_ENDED,     /* struct event_call; or event_call_long, which a stack may follow */
	CALL_EVENT_UNTALLIED, /* struct event_call that is only to be counted: it found no tally */
	CALL_EVENT_TEXT,      /* struct event_call_text */
	CALL_EVENT_SLOW,      /* a header that only hastens the record of a slow call */
	CALL_EVENT_NEW_CODE,  /* a header: the process has mapped code that nobody has examined */
	CALL_EVENT_TOO_DEEP,  /* a header: the thread has used up its return probes */
	CALL_EVENT_RETURN_SITE, /* struct event_return_site */
	CALL_EVENT_VALUES,	/* the start of a struct event_call_values */
};

enum call_end {
	CALL_END_RETURNED,
	CALL_END_UNWOUND,
	CALL_END_JUMPED,
	CALL_END_UNSEEN,
};

/* The header has the time at which the call ended. */
struct event_call {
	struct event_header header;
	__u64 duration_ns, self_ns;
	__u32 function;
	__u16 depth;
	__u16 end : 2, has_arguments : 1;
	__u16 error : 13; /* of a system call */
};

struct event_call_long {
	struct event_call call;
	__u64 goroutine;
	__u64 result;
	__u64 arguments[CALL_ARGUMENTS];
};

/* The header has the time at which the call began. */
struct event_call_text {
	struct event_header header;
	char text[CALL_TEXT_SIZE];
};

/* A call of the function has made a tail call, and will return to this address. */
struct event_return_site {
	struct event_header header;
	__u64 address;
	__u64 function;
};

/*
 * `frames` holds the calls that are open. A call is known by its process and the position of its
 * return address, not by its thread, since coroutines and goroutines move between threads.
 */
#define CALL_FRAMES (1 << 16)
#define CALL_FRAME_WAYS 16 /* the slots that one position may use */

enum traced_kind {
	TRACED_FUNCTION,
	TRACED_INSTANT,
	TRACED_SYSTEM_CALL,
	TRACED_SPAN, /* has no frame */
};

/* Names a frame. It goes stale when that call ends, even if the slot is used again. */
struct call_link {
	__u64 start_ns; /* 0: no frame */
	__u64 slot;
};

struct call_frame {
	__u32 owner;  /* the process, by its number in the initial namespace; 0: the slot is free */
	__u32 ending; /* taken by the thread that ends a call which roams */
	__u64 start_ns;	 /* set last and cleared first: with 0, the rest means nothing */
	__u64 goroutine; /* or 0 */
	__u64 position;	 /* the stack pointer; a goroutine's is relative to the top of its stack */
	__u64 return_address;
	__u64 callees_ns; /* of the traced calls that have ended within it */
	__u64 jumped_ns;  /* when it made a tail call that has yet to arrive; or 0 */
	struct call_link caller;
	__u32 pid, tid;
	__u32 function;
	__u16 flags; /* its entry site's */
	__u16 depth;
	__u8 tail_calls; /* how many open calls share its position, having led to it */
	__u8 keep;	 /* record it however short it is */
	__u8 unwatched;	 /* for some of its time, no probe would have seen it end */
	__u8 lapsed;	 /* nor a later call begin, so the exit that comes may be that one's */
	__u8 standby;	 /* it is older than its function's return probe */
	__u8 covered;	 /* a call that led to it by tail calls has a return probe */
	__u8 awaited;	 /* a probe will see the return of the tail call that it has made */
	__u8 kind;
	__u16 block; /* of its values; or 0 */
};

/* `frame_arguments`, by the same slots. */
struct call_arguments {
	__u64 value[CALL_ARGUMENTS];
};

/*
 * `tallies` counts the calls that are not recorded, by thread, function and variant, which
 * stands for their error and values. The kernel only adds,
 * and user space takes by atomic exchange, so nothing is counted twice or not at all.
 */
#define CALL_TALLIES (1 << 12)
#define CALL_TALLY_WAYS 8
#define CALL_TALLY_BUCKETS DURATION_BUCKETS_BELOW(32)

/* In a key: the tally is idle, so the kernel leaves it, and user space will free it. */
#define CALL_TALLY_RETIRED (1ULL << 63)
#define CALL_TALLY_KEY(tid, function) ((__u64)(tid) << 32 | (function))

struct call_tally {
	__u64 first_ns; /* set as it is claimed */
	__u64 last_ns;	/* set after each addition */
	__u64 variant;	/* 0 for calls that have neither */
	__u64 total_ns, self_ns, min_ns, max_ns;
	__u32 filtered;	       /* the others in the buckets did not fit the ring */
	__u32 untimed, jumped; /* these are in no bucket */
	__u32 unwound;
	__u32 error;
	__u32 buckets[CALL_TALLY_BUCKETS];
	struct value_ids values[2]; /* only a span has the second; void without a variant */
};

/*
 * `charges` has what each function's probes have cost since user space last took it, by the
 * function's number modulo the size. Its calls are counted in the bits above the nanoseconds.
 */
#define CALL_CHARGES (1 << 18)
#define CALL_CHARGE_PER_CALL (1ULL << 40)

struct call_meter {
	__u32 emulated_ns, stepped_ns, returned_ns; /* what a hit is charged */
	__u32 ringing;	/* set by the kernel, and cleared by user space */
	__u64 alarm_ns; /* it rings when removable probes have cost this much on one CPU */
};

/* `lanes` has the innermost open call of each thread and goroutine. */
struct call_lane_key {
	__u64 owner;
	__u64 id;
};

/* Lanes that only mark their process, for a sweep when it ends. */
#define CALL_LANE_ROAMS 0     /* its calls may be on no lane */
#define CALL_LANE_SPANS ~0ULL /* it may have spans that belong to no thread */
