/* Reading and emptying the kernel's table of open spans. `fd` is that map's. */
#pragma once

#include "modes/calls/frames.h"
#include "modes/calls/value_log.h"

bool spans_are_open(int fd);

/* Appends those that began before `before_ns`, as calls on a lane of their own. */
void spans_list(int fd, uint64_t before_ns, open_call_list *calls, struct held_values *values);

/* Only while the BPF program is off. */
void spans_clear(int fd);
