/* Reading and emptying the kernel's table of open spans. */
#pragma once

#include "modes/calls/frames.h"
#include "modes/calls/value_log.h"

/* The descriptors of its maps. */
struct span_table {
	int fd, values_fd;
};

bool spans_are_open(struct span_table table);

/* Appends those that began before `before_ns`, as calls on a lane of their own. */
void spans_list(struct span_table table, uint64_t before_ns, open_call_list *calls,
		struct held_values *values);

/* Only while the BPF program is off. */
void spans_clear(struct span_table table);
