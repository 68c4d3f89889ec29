/* The pipeline as its capture drives it. What the modes may ask of it is in pipeline.h. */
#pragma once

#include "options/capture_options.h"
#include "pipeline/core_object.h"
#include "pipeline/pipeline.h"
#include "target/watcher.h"
#include "trace/writer.h"

/* All is borrowed, and must outlive the pipeline. */
struct pipeline_config {
	const struct target_spec *target;
	struct object_store *store;
	const struct credentials *client;
	const struct notifier *notifier;
	struct core_object *preloaded; /* pipeline_new() takes what it holds, if anything */
	struct ring_plan rings;
	uint32_t workers; /* 0: by CPUs */
	enum symbol_detail symbols;
	enum watch_pace pace;
	int wakeup; /* the sequencer's */

	/* See struct runtimes_listener. */
	void (*unwalked)(void *context, const char *text, const char *path);
	/* On any thread, one at a time, as soon as it is known. */
	void (*changed)(void *context, const struct target_change *change);
	/* On the workers: see struct workers_config. */
	size_t (*stack_offset)(void *context, const struct event_header *event);
	/* On the sequencer. */
	void (*decode)(void *context, const struct event_header *event, size_t size);
	void *context;
};

/* For the control thread. */

/* Loads the BPF side. */
int pipeline_new(const struct pipeline_config *config, struct pipeline **out, struct error *error);

/* Finds the targets, and tells of them. */
int pipeline_start(struct pipeline *pipeline, struct trace_writer *writer, struct error *error);

/* Tells of every change of the targets up to now. */
void pipeline_catch_up(struct pipeline *pipeline);

/* See watcher_follow_replicas(). */
int pipeline_follow_replicas(struct pipeline *pipeline, struct error *error);

/* Whether a stack that is taken now might lack an interpreter's frames that a later one has. */
bool pipeline_is_finding_runtimes(struct pipeline *pipeline);

/* Ends the watching of the targets, and every wait for a file. The sequencer must have ended. */
void pipeline_stop(struct pipeline *pipeline);

/* The modes must have let go of all processes and files. */
void pipeline_free(struct pipeline *pipeline);

/* For any thread. */

/* Asks for all up to now to be decoded soon, not at the sequencer's next tick. */
void pipeline_hurry(struct pipeline *pipeline);

bool pipeline_has_target(const struct pipeline *pipeline, pid_t pid);
uint32_t pipeline_process_count(const struct pipeline *pipeline);

/* For the sequencer. */

struct pipeline_progress {
	uint64_t ready_ns; /* all events before this have come back from the workers */
	uint64_t again_ns; /* when to call again at the latest, unless the wake-up is signalled */
};

/*
 * Moves events on from the rings to the workers and from there into time order. It collects from
 * the rings once `due_ns` has come, or if hurried.
 */
struct pipeline_progress pipeline_advance(struct pipeline *pipeline, uint64_t due_ns);

/* Decodes the next event or runs the next post, if there is one from before `until_ns`. */
bool pipeline_decode_next(struct pipeline *pipeline, uint64_t until_ns);

/* Writes some of the late names that have been found. True if there are more to write at once. */
bool pipeline_write_names(struct pipeline *pipeline);

bool pipeline_has_posts(const struct pipeline *pipeline);

/* Runs all that has been posted, whatever its time. */
void pipeline_flush_posts(struct pipeline *pipeline);

/* All before `time_ns` has been decoded: catches up with the changes, and writes the losses. */
void pipeline_settle(struct pipeline *pipeline, uint64_t time_ns);

/* Lets go of what has ended. The modes must first have written what they hold of those threads. */
void pipeline_forget(struct pipeline *pipeline, uint64_t time_ns);
