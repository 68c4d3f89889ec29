/* The pipeline as its capture drives it. What the modes may ask of it is in pipeline.h. */
#pragma once

#include "options/capture_options.h"
#include "pipeline/pipeline.h"
#include "target/watcher.h"
#include "trace/writer.h"

/* All is borrowed, and must outlive the pipeline. */
struct pipeline_config {
	const struct target_spec *target;
	const struct credentials *client;
	const struct notifier *notifier;
	uint64_t ring_size;
	uint32_t workers; /* 0: by CPUs */
	enum symbol_detail symbols;
	enum watch_pace pace;
	int wakeup; /* signalled when it is worth collecting early */

	void (*changed)(void *context, const struct target_change *change);
	void (*decode)(void *context, const struct event_header *event, size_t size);
	void *context;
};

/* Loads the BPF side. */
int pipeline_new(const struct pipeline_config *config, struct pipeline **out, struct error *error);

/* Finds the targets, which the next collection tells of. */
int pipeline_start(struct pipeline *pipeline, struct trace_writer *writer, struct error *error);

/* The modes must have let go of all processes and files. */
void pipeline_free(struct pipeline *pipeline);

/*
 * Fetches what the rings and the watcher have, and tells of the changes. Returns the time up to
 * which it has everything, which may be decoded.
 */
uint64_t pipeline_collect(struct pipeline *pipeline);

/* Decodes the next event, if there is one from before `until_ns`, and returns its time; else 0. */
uint64_t pipeline_decode_next(struct pipeline *pipeline, uint64_t until_ns);

/* Runs all that has been posted, whatever its time. */
void pipeline_flush_posts(struct pipeline *pipeline);

bool pipeline_has_events(const struct pipeline *pipeline);

/* All before `time_ns` has been decoded: catches up with the changes, and writes the losses. */
void pipeline_settle(struct pipeline *pipeline, uint64_t time_ns);

/* Lets go of what has ended. The modes must first have written what they hold of those threads. */
void pipeline_forget(struct pipeline *pipeline, uint64_t time_ns);

bool pipeline_has_target(const struct pipeline *pipeline, pid_t pid);
uint32_t pipeline_process_count(const struct pipeline *pipeline);
