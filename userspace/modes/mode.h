/*
 * What a mode is to a capture. Its operations run on two threads at once. The control thread puts
 * programs and probes in and takes them out, and must not wait for a file or for another capture.
 * The sequencer decodes events and is the only one to use the trace writer; it must not wait
 * either. pipeline/mode_host.h hands work between the two, and to threads that may wait.
 */
#pragma once

#include "pipeline/mode_host.h"
#include "target/watcher.h"

enum mode_summary {
	SUMMARY_SNAPSHOT, /* the capture and its file go on */
	SUMMARY_ROTATE,	  /* the file ends, and the next one counts from zero */
	SUMMARY_FINAL,
};

/* What a mode needs of the pipeline, with a capture's options. */
struct mode_needs {
	uint64_t ring_size;   /* bytes for each CPU */
	enum watch_pace pace; /* WATCH_EAGER if it has probes; only then is it told of mappings */
	bool has_stacks;
	/* Its events come at a bounded rate, so CPUs need rings of their own only when busy. */
	bool can_share_ring;
};

struct core_object;

/* Those marked optional may be NULL. */
struct mode_ops {
	struct mode_needs (*needs)(const struct capture_options *options);

	/* Optional, and for any thread. Where an event's stack starts, if it is longer than that.
	 */
	size_t (*stack_offset)(const struct event_header *event);

	/*
	 * Optional, both or neither, and for any thread. Loads what create() would with the default
	 * options, for it to take from the host's `preloaded`. NULL if that fails.
	 */
	void *(*preload)(const struct core_object *core);
	void (*unload)(void *preloaded);

	/* On the control thread, in the order of their first call. */

	/* Loads the BPF object. -ENODEV makes a warning of it if there are other modes. */
	int (*create)(const struct mode_host *host, void **mode, struct error *error);

	/*
	 * Optional. A target appeared, changed or went, as soon as that is known, and whether or
	 * not the sequencer has got that far. The first targets are told before prepare().
	 */
	void (*changed)(void *mode, const struct target_change *change);

	/*
	 * Optional. Has the binaries read; the place to refuse the request. This and attach() may
	 * return -EINPROGRESS, to be called again after each wake-up and at least every 100 ms. If
	 * the capture is stopped meanwhile, they are not.
	 */
	int (*prepare)(void *mode, struct error *error);

	/* At the start, and at each resume. Whatever it returns, detach() follows some time. */
	int (*attach)(void *mode, struct error *error);

	/* Optional. While attached: about every 100 ms, and soon after mode_wake(). */
	void (*maintain)(void *mode);

	/* Optional. While attached, before a snapshot or a flush: emits what the kernel holds. */
	void (*catch_up)(void *mode);

	/* Optional. At stop: whether there is something worth the grace period. */
	bool (*in_flight)(void *mode);

	/* At each pause, and at the end. Its last events are decoded afterwards. */
	void (*detach)(void *mode);

	/* The sequencer has ended by then. */
	void (*destroy)(void *mode);

	/* On the sequencer, which starts after the first attach(). */

	/* One of its events, in time order. `size` includes the header. */
	void (*decode)(void *mode, const struct event_header *event, size_t size);

	/* Optional. About every 100 ms unless paused. All before `decoded_ns` has been decoded. */
	void (*tick)(void *mode, uint64_t decoded_ns);

	/* Optional. Writes how things stand at `now_ns`, as TRACE_SUMMARY events. */
	void (*summarize)(void *mode, enum mode_summary why, uint64_t now_ns);
};

const struct mode_ops *mode_ops(enum mode mode);
