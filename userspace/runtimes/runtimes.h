/*
 * Finds the interpreters among the targets, tells the kernel how to walk their frames, and names
 * the frames that it sends.
 */
#pragma once

#include "runtimes/frame_names.h"
#include "target/space_history.h"

struct runtimes;

/* Is told, on any thread, why an interpreter's frames will be missing. */
struct runtimes_listener {
	/* Optional. `path` is that of the interpreter's file, or empty if that is not the cause. */
	void (*unwalked)(void *context, const char *text, const char *path);
	void *context;
};

/* All is borrowed. The map is `runtime_processes`. */
struct runtimes *runtimes_new(int processes_map, struct space_history *spaces,
			      struct runtimes_listener listener);
void runtimes_free(struct runtimes *runtimes);

/* As in struct runtime_ops. `kind` is below RUNTIME_COUNT. */
bool runtimes_replace_generated_frames(enum runtime_kind kind);

/* The language whose interpreter that file seems to be, by its name; or NULL. */
const char *runtimes_language_of(const char *path);

/* These four are for any thread, and wait for no file. */

/* To be told of each change after `spaces`. Knows an interpreter by the name of its file. */
void runtimes_changed(struct runtimes *runtimes, const struct target_change *change);

/* The process has had a stack taken, so it is worth looking into its program, whatever the name. */
void runtimes_consider(struct runtimes *runtimes, pid_t pid);

/* Some part of a file has been loaded. */
void runtimes_loaded(struct runtimes *runtimes);

/* Whether some process may be an interpreter whose file is still being read. */
bool runtimes_are_loading(struct runtimes *runtimes);

/* The rest is for the sequencer. */

/* An event of the kind CORE_RUNTIME. */
void runtimes_decode(struct runtimes *runtimes, const struct event_header *header, size_t size);

/* Adds its frames in the trace, outermost first. `kind` is below RUNTIME_COUNT. */
void runtimes_add_frames(struct runtimes *runtimes, struct trace_writer *writer,
			 enum runtime_kind kind, struct runtime_frame frame, frame_list *frames);

/* All events before `time_ns` have been decoded. */
void runtimes_expire(struct runtimes *runtimes, uint64_t time_ns);
