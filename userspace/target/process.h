/* A traced process, and the changes that the watcher reports of it. */
#pragma once

#include "base/vec.h"
#include "target/address_space.h"
#include "target/container.h"
#include "target/jit_home.h"

#include <sys/types.h>

#define TASK_NAME_SIZE 16

/* From fork to exit, through any execs. Immutable and counted, so any thread may hold one. */
struct process {
	_Atomic unsigned int references;
	uint64_t serial; /* never reused within a capture, as the pid may be */
	pid_t pid;	 /* in our pid namespace */
	pid_t parent;
	uint64_t start_ns;
	struct container_info container; /* as it was called at first */
};

struct process *process_ref(struct process *process);
void process_unref(struct process *process);

/* Whether `stat`, read by the process's pid, is of a later one that has that pid now. */
bool process_was_succeeded(const struct process *process, const struct proc_stat *stat);

enum change_kind {
	CHANGE_PROCESS, /* it was found, was forked or has joined; its threads follow */
	CHANGE_THREAD,	/* a new thread, or a new name for one */
	CHANGE_EXEC,	/* the space is empty again, and only the thread `tid` is left */
	CHANGE_MAP,	/* `mapping` is new */
	CHANGE_RESCAN,	/* changes were lost, so any part of the space may differ */
	CHANGE_THREAD_EXIT,
	CHANGE_EXIT,	  /* it has ended, or is a target no longer */
	CHANGE_CONTAINER, /* its container has another name now; only for the process history */
	CHANGE_COMMAND,	  /* its command line is known, since its start or its exec; likewise */
};

/* Take a reference to keep anything that this points to. */
struct target_change {
	enum change_kind kind;
	uint64_t time_ns;
	struct process *process;
	struct address_space *space;   /* the process's executable mappings after the change */
	const struct mapping *mapping; /* in `space` */
	struct jit_home *jit_home; /* CHANGE_MAP: with the first that may be a JIT's; else NULL */
	struct container_info *container; /* CHANGE_CONTAINER; else NULL */
	char *command;			  /* CHANGE_COMMAND, as a trace has it; or NULL */
	pid_t tid;
	pid_t parent;		   /* CHANGE_PROCESS: who forked it, or 0 if it was found running */
	char name[TASK_NAME_SIZE]; /* of the thread */
};

typedef VEC(struct target_change) change_list;

/* For a change that holds its own references, as those in a list do. */
struct target_change target_change_copy(const struct target_change *change);
void target_change_release(struct target_change *change);
