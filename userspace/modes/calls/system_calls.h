/* The system calls that a capture traces. For the control thread. */
#pragma once

#include "modes/calls/functions.h"

struct bpf_link;
struct bpf_program;

struct system_calls {
	struct function_table *functions;
	struct bpf_program *programs[2]; /* at the exit and the entry, in the order of attaching */
	struct bpf_link *links[2];
	bool told_of_misses;
};

/* Whether the options name any, as functions or as the ends of spans. */
bool system_calls_are_wanted(const struct capture_options *options);

/* Adds those to the functions, and fills in the kernel's table. Fails if a pattern matches none. */
int system_calls_choose(struct system_calls *calls, union call_site sites[2][CALL_SYSTEM_CALLS],
			struct error *error);

/* While they are attached, every system call on the host runs the programs. */
int system_calls_attach(struct system_calls *calls, struct error *error);
void system_calls_detach(struct system_calls *calls);

/* Warns once if the kernel has skipped the programs. */
void system_calls_check(struct system_calls *calls);
