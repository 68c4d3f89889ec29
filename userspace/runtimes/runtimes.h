/*
 * Finds the interpreters among the targets, tells the kernel how to walk their frames, and names
 * the frames that it sends. For the capture's thread.
 */
#pragma once

#include "bpf/abi/events_runtime.h"
#include "target/process.h"
#include "trace/writer.h"

struct runtimes;

/* The map, `runtime_processes`, and the notifier are borrowed. */
struct runtimes *runtimes_new(int processes_map, const struct notifier *notifier);
void runtimes_free(struct runtimes *runtimes);

/* For any thread: a CHANGE_MAP, ahead of its turn. Does not wait. */
void runtimes_hurry(struct runtimes *runtimes, const struct target_change *change);

/* To be told of each change at once. */
void runtimes_changed(struct runtimes *runtimes, const struct target_change *change);

/* A stack of this process is being named: looks for an interpreter among its program's symbols. */
void runtimes_consider(struct runtimes *runtimes, const struct process *process,
		       const struct address_space *space);

/* An event of the kind CORE_RUNTIME. */
void runtimes_decode(struct runtimes *runtimes, const struct event_header *header, size_t size);

/* Its id in the trace. `kind` is below RUNTIME_COUNT. */
uint32_t runtimes_define_frame(struct runtimes *runtimes, struct trace_writer *writer,
			       enum runtime_kind kind, struct runtime_frame frame);

/* All events before `time_ns` have been decoded. */
void runtimes_expire(struct runtimes *runtimes, uint64_t time_ns);
