/*
 * What an interpreted language is to runtimes.c. Another one takes a folder here, a walker in bpf/
 * and a line in the lists of runtimes.c and runtime.bpf.h.
 */
#pragma once

#include "bpf/abi/events_runtime.h"
#include "target/address_space.h"
#include "trace/writer.h"

struct runtime_ops {
	/* How the names of its interpreter's files usually start. NULL ends the list. */
	const char *const *file_prefixes;

	/* What it needs to know of a file that may be its interpreter. */
	const struct file_part *file_part;
	/* False unless the mapping is of an interpreter that can be read. For any thread. */
	bool (*describe)(const void *part, const struct mapping *mapping,
			 const struct notifier *notifier, struct runtime_process *out);

	/* The rest keeps what the kernel has said of the functions that it met. */
	void *(*create)(void);
	void (*destroy)(void *state);
	void (*decode)(void *state, const struct event_runtime *event, size_t size);
	uint32_t (*define_frame)(void *state, struct trace_writer *writer,
				 struct runtime_frame frame);
	/* All events before `time_ns` have been decoded. */
	void (*expire)(void *state, uint64_t time_ns);
};
