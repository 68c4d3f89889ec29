/*
 * The way of an event from a BPF program to a mode. Drainers copy the per-CPU rings to memory,
 * workers resolve the stacks in it, and the sequencer merges it into time order, together with the
 * changes of the targets, and names the stacks. docs/architecture.md has a picture.
 */
#pragma once

#include "base/error.h"
#include "base/procfs.h"
#include "pipeline/ring.h"
#include "target/process.h"

struct bpf_map;
struct bpf_object;
struct bpf_program;
struct core_object;
struct pipeline;

/*
 * For a mode's object, between its skeleton's open and attach: gives it the capture's shared maps
 * (those of ring.bpf.h, target.bpf.h and stack.bpf.h) and loads it. `what` names it in errors.
 */
int pipeline_load(struct pipeline *pipeline, struct bpf_object *object, const char *what,
		  struct error *error);

/* What has those maps. */
const struct core_object *pipeline_core(const struct pipeline *pipeline);

/*
 * After pipeline_load(): makes a skeleton's `bss` show the kernel's copy of those variables, which
 * older versions of libbpf do only if the skeleton loads itself.
 */
int pipeline_map_variables(const struct bpf_map *map, void *variables, struct error *error);

/*
 * The file at `path` as the target `pid` would open it, whether or not it is mapped yet: the same
 * object that its mappings will have. The caller gets a reference. NULL, with errno set, if there
 * is none.
 */
struct mapped_file *pipeline_open_file(struct pipeline *pipeline, pid_t pid, const char *path);

/* How many children the targets have forked that are not traced. */
uint64_t pipeline_strays(const struct pipeline *pipeline);

/* A count that goes up as soon as a target's thread begins, joins, ends or makes an exec. */
uint64_t pipeline_turnover(const struct pipeline *pipeline);

/* For any thread: appends the processes that are targets now. */
void pipeline_list_targets(const struct pipeline *pipeline, pid_list *pids);

/* While this is on, forks and exits may be told of some milliseconds late, which costs less. */
void pipeline_let_forks_wait(struct pipeline *pipeline, bool on);

/* The task iterator that emits CORE_COUNTERS for each target process. */
const struct bpf_program *pipeline_counting_program(const struct pipeline *pipeline);

/* Moves what is in the rings to memory. False if the bound on that has left something in them. */
bool pipeline_drain(struct pipeline *pipeline);

/* What mode_post() does. */
void pipeline_post(struct pipeline *pipeline, void (*run)(void *context), void *context);

/* The rest is for the sequencer, and answers for the time of the event that is being decoded. */

/* Drains the rings, and shows the mode's events that are still to be decoded, in no order. */
void pipeline_peek(struct pipeline *pipeline, enum mode mode, event_visitor visit, void *context);

/* False once the process with that serial has been gone for some seconds. */
bool pipeline_remembers(const struct pipeline *pipeline, uint64_t serial);

/* The target that had this thread at the time, or NULL. */
struct process *pipeline_process(struct pipeline *pipeline, uint32_t tid, uint64_t time_ns);

/* Whether the command had yet to exec, and so was still a copy of the tracer. */
bool pipeline_before_command(const struct pipeline *pipeline);

/* Its address space then. */
const struct address_space *pipeline_space(struct pipeline *pipeline,
					   const struct process *process);

/*
 * The thread's id in the trace, or 0 if no target had it at `time_ns`. A thread is remembered for
 * 10 s after its end, and is still itself in an event of its own from the middle of its exit.
 */
uint32_t pipeline_thread(struct pipeline *pipeline, uint32_t tid, uint64_t time_ns);

/* The same for a thread that is known to have been in the middle of its exit. */
uint32_t pipeline_exiting_thread(struct pipeline *pipeline, uint32_t tid, uint64_t time_ns);

/* Names the event's stack, and returns its id in the trace; 0 if it has none. */
uint32_t pipeline_stack(struct pipeline *pipeline, const struct event_header *event, size_t size);

/* The same stack as the workers left it, or NULL; and what names it. See stacks/kept_stacks.h. */
const struct resolved_stack *pipeline_resolved_stack(const struct pipeline *pipeline,
						     const struct event_header *event, size_t size);
struct stacks *pipeline_stacks(struct pipeline *pipeline);

/* The id in the trace of a function of that file: the same as in stacks. */
uint32_t pipeline_function(struct pipeline *pipeline, struct mapped_file *file,
			   const struct symbol *symbol);
