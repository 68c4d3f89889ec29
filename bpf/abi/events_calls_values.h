/* What calls.bpf.c shares with user space about --arg and --span. A part of events_calls.h. */
#pragma once

#include "bpf/abi/events.h"
#include "bpf/abi/value_path.h"

#define CALL_VALUES_MAX 16 /* of one probe */
#define CALL_VALUE_TEXT_MAX 1024
#define CALL_VALUE_TEXTS_MAX 1280 /* the bytes of all its texts */
#define CALL_SPANS_MAX 16	  /* they are the first functions, by number */
#define CALL_PLANS_MAX (1 << 16)
#define CALL_SPECS_MAX (1 << 18)

/* In `plans`, by function. Only a site that is CALL_SITE_PLANNED has one. */
struct call_plan {
	__u16 starts, ends; /* a bit for each span */
	__u16 size;	    /* of its cells */
	__u16 key_cell;
	__u8 count;
	__u8 has_key, key_at_exit;
	__u8 reads_at_exit;
};

enum value_form {
	VALUE_NUMBER,
	VALUE_STRING,	    /* up to a NUL */
	VALUE_FIXED_STRING, /* likewise, in an array that it may fill */
	VALUE_COUNTED,	    /* of `length` bytes */
};

/* In `specs`, by function and position. */
#define CALL_SPEC_KEY(function, index) ((function)*CALL_VALUES_MAX + (index))

struct value_spec {
	struct value_path path, length;
	__u16 cell; /* its offset among the cells */
	__u16 max_length;
	__u8 form;
	__u8 at_exit; /* it needs the result */
	__u8 list;    /* the number of its name's list, from 1; or 0 */
	__u8 padding;
};

enum value_state {
	VALUE_ABSENT, /* it needs a result, and there is none */
	VALUE_UNREADABLE,
	VALUE_PAGED_OUT, /* so far unreadable: `number` and `length` say what to try again */
	VALUE_READ,
	VALUE_CUT,
};

/* Takes only as much room as its value can need. */
struct value_cell {
	__u64 number; /* of a text, a hash */
	__u16 length;
	__u8 state;
	__u8 is_listed;
	__u32 padding;
	char text[CALL_VALUE_TEXT_MAX + 16];
};

#define VALUE_CELL_HEAD __builtin_offsetof(struct value_cell, text)
/* A text is read with a byte too many, to see if it was cut, and hashed by whole words. */
#define VALUE_CELL_SIZE(max_length) \
	(VALUE_CELL_HEAD + ((max_length) ? ((max_length) + 15) & ~7 : 0))
#define CALL_CELLS_SIZE (CALL_VALUES_MAX * (VALUE_CELL_HEAD + 16) + CALL_VALUE_TEXTS_MAX)

/* Comes just before the call that it is of, with the same header. */
struct event_call_values {
	struct event_header header;
	__u64 start_ns; /* that call's */
	__u32 subject;	/* and its function */
	__u32 function; /* whose plan the cells follow: a span has those of both of its ends */
	/* The verifier wants room for a whole cell at any offset. */
	__u8 cells[CALL_CELLS_SIZE + sizeof(struct value_cell)];
};

/*
 * Short calls are counted by their values too. So that the counts stay few, each name has a list of
 * the first CALL_LISTED_MAX values that it takes, and all later ones count as one. `listed` holds
 * the cells of all lists, by a hash of the name and the value, which is then the value's id.
 */
#define CALL_LISTED_MAX 1000
#define CALL_LISTS 64

enum {
	VALUE_ID_OTHER,
	VALUE_ID_ABSENT,
	VALUE_ID_UNREADABLE,
	VALUE_ID_HASHES,
};

struct value_ids {
	__u64 function; /* 0: there are none */
	__u64 items[CALL_VALUES_MAX];
};

/* `blocks` has the values of the calls that are open. */
#define CALL_BLOCKS (1 << 12)
#define CALL_BLOCK_WAYS 32

struct call_values {
	__u64 start_ns; /* of its call; 0: the block is free */
	struct call_plan plan;
	__u8 has_paged_out;
	__u8 is_ready; /* the cells are of this call */
	/* If the call was an exec, whose memory has gone: the kernel's copy of its path. Else 0. */
	__u64 exec_path;
	__u64 hash; /* of the ids */
	struct value_ids ids;
	__u64 registers[VALUE_REGISTERS];
	struct event_call_values event;
};

/* `spans` has those that are open. */
#define CALL_OPEN_SPANS_MAX (1 << 16)

enum span_place {
	SPAN_BY_THREAD, /* or by goroutine */
	SPAN_BY_KEY,
	SPAN_ENDING, /* by the slot of the call with which it will end */
};

struct span_key {
	__u64 id;
	__u32 owner;
	__u16 span, place;
};

/* Also the key in `span_values` of the struct call_values that it began with, if it has any. */
struct open_span {
	__u64 start_ns;
	__u32 tid;
	__u16 span, has_values;
};
