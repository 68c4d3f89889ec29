/*
 * What a mode is to a capture. Every operation runs on the capture's one thread, so a mode needs no
 * locks; while one is slow, the workers go on draining the rings into memory.
 */
#pragma once

#include "base/error.h"
#include "options/capture_options.h"
#include "pipeline/pipeline.h"
#include "target/process.h"
#include "target/spec.h"
#include "trace/writer.h"

/* Outlives the mode. */
struct mode_host {
	const struct capture_options *options;
	const struct target_spec *target;
	struct pipeline *pipeline;
	struct trace_writer *writer;	 /* NULL until every mode has been created */
	const struct notifier *notifier; /* tells the user, and leaves a notice in the trace */
	/* Asks for a triggered snapshot, which will hold the event that is being decoded. */
	void (*trigger)(void *context, const char *cause);
	void *context;
};

enum mode_summary {
	SUMMARY_SNAPSHOT, /* the capture and its file go on */
	SUMMARY_ROTATE,	  /* the file ends, and the next one counts from zero */
	SUMMARY_FINAL,
};

/* Listed in the order of their first call. Those marked optional may be NULL. */
struct mode_ops {
	/* Loads the BPF object. -ENODEV makes a warning of it if there are other modes. */
	int (*create)(const struct mode_host *host, void **mode, struct error *error);

	/*
	 * Optional. A target appeared, changed or went, as soon as that is known and ahead of the
	 * events. The targets that are there at the start are told before prepare().
	 */
	void (*changed)(void *mode, const struct target_change *change);

	/* Optional. Reads the binaries; the place to refuse the request. */
	int (*prepare)(void *mode, struct error *error);

	/* At the start, and at each resume. */
	int (*attach)(void *mode, struct error *error);

	/* One of its events, in time order. `size` includes the header. */
	void (*decode)(void *mode, const struct event_header *event, size_t size);

	/*
	 * Optional. About every 100 ms while attached. Events before `decoded_ns` have been
	 * decoded.
	 */
	void (*tick)(void *mode, uint64_t decoded_ns);

	/*
	 * Optional. While attached, before a snapshot or a flush: emits what the kernel holds back.
	 */
	void (*catch_up)(void *mode);

	/* Optional. At stop: whether there is something worth the grace period. */
	bool (*in_flight)(void *mode);

	/* At each pause, and at the end. Its last events are decoded afterwards. */
	void (*detach)(void *mode);

	/* Optional. Writes how things stand at `now_ns`, as TRACE_SUMMARY events. */
	void (*summarize)(void *mode, enum mode_summary why, uint64_t now_ns);

	void (*destroy)(void *mode);

	/* Bytes that each CPU's ring should have for this mode. */
	uint64_t (*ring_size)(const struct capture_options *options);
};

const struct mode_ops *mode_ops(enum mode mode);
