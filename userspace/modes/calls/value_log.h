/* Turns the values that the kernel has read into those of a trace. */
#pragma once

#include "base/idmap.h"
#include "modes/calls/functions.h"
#include "trace/values.h"

/* Values that wait for their calls. A zeroed one is empty. For one thread at a time. */
struct held_values {
	struct idmap by_call;
};

/* Keeps a copy of the event, whose cells may be cut short at `size`. */
void held_values_add(struct held_values *held, const struct event_call_values *event, size_t size);

/* The same for a call that is still open. `block` may be changing. */
void held_values_add_open(struct held_values *held, const struct call_values *block,
			  const struct call_frame *frame);
void held_values_clear(struct held_values *held);

/* For the sequencer. What it returns is valid until the next call. */
struct value_log {
	struct function_table *functions;
	struct held_values decoded;
	int listed_fd;	     /* the kernel's map */
	struct idmap listed; /* a copy of each of its cells that has been needed */
	value_buffer buffer, part;
};

/* For a CALL_EVENT_VALUES. */
void value_log_decode(struct value_log *log, const struct event_call_values *event, size_t size);
void value_log_clear(struct value_log *log);

enum call_fate {
	CALL_RECORDED,
	CALL_COUNTED, /* what is unlisted becomes "other" */
	CALL_UNFINISHED,
};

struct valued_call {
	const struct traced_function *function;
	enum call_fate fate;
	uint32_t tid, error;
	uint64_t start_ns;
	const __u64 *result; /* of a system call; or NULL */
};

/* Takes the call's values out of `held`. */
struct trace_numbers value_log_of_call(struct value_log *log, struct held_values *held,
				       const struct valued_call *call);

struct trace_numbers value_log_of_tally(struct value_log *log,
					const struct traced_function *function,
					const struct call_tally *tally);
