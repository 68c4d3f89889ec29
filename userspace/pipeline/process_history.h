/* The targets as they were at the time of the event that is being decoded. */
#pragma once

#include "base/idmap.h"
#include "target/process.h"
#include "trace/writer.h"

struct past_process {
	struct process *process;
	struct container_info *renamed; /* NULL while the process's own holds */
	char *command;			/* NULL if it is not known */
	char name[TASK_NAME_SIZE];
	bool is_command;
	uint64_t end_ns;
	uint64_t generation; /* of the writer, for trace_id */
	uint32_t trace_id;
};

struct past_thread {
	struct past_process *owner;
	pid_t tid;
	char name[TASK_NAME_SIZE];
	uint64_t start_ns, end_ns;
	uint64_t generation;
	uint32_t trace_id, owner_trace_id;
};

/* A zeroed one is empty. */
struct process_history {
	struct idmap processes; /* by serial */
	struct idmap threads;	/* by tid */
	uint64_t next_sweep_ns;
	pid_t command_pid; /* of the command that the capture runs, or 0 */
};

void process_history_apply(struct process_history *history, const struct target_change *change);

/* Forgets what had ended long before `time_ns`. */
void process_history_expire(struct process_history *history, uint64_t time_ns);
void process_history_clear(struct process_history *history);

/*
 * With `exiting`, the caller knows that it is the same thread even if that has been reported gone.
 */
struct past_thread *process_history_thread(const struct process_history *history, pid_t tid,
					   uint64_t time_ns, bool exiting);

/* Its id in the trace. */
uint32_t process_history_define(struct past_thread *thread, struct trace_writer *writer);
