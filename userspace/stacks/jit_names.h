/* The names that the targets' JIT compilers have given their code. */
#pragma once

#include "base/idmap.h"
#include "target/jit_file.h"

/* Fill in the pointers, which are borrowed, and zero the rest. */
struct jit_names {
	const struct credentials *client;
	const struct notifier *notifier;

	uint64_t time_ns;	/* of the event that is being decoded */
	struct idmap processes; /* by serial */
	uint64_t next_sweep_ns;
};

/* To be told of each change when its time has come. */
void jit_names_apply(struct jit_names *names, const struct target_change *change);

/* Sets the time, and lets go of the processes that had ended well before it. */
void jit_names_advance(struct jit_names *names, uint64_t time_ns);

/* Valid until the next call. NULL if nothing names the address. */
const char *jit_names_find(struct jit_names *names, const struct process *process,
			   uint64_t address);

void jit_names_clear(struct jit_names *names);
