/* Turns the frames that the walkers send into frames of the trace. For the sequencer. */
#pragma once

#include "base/cache.h"
#include "binary/symbols/naming.h"
#include "runtimes/runtime.h"

/* A zeroed one is empty. */
struct frame_names {
	struct descriptions descriptions;
	struct cache places; /* by code number and place: the start and count of frames in `runs` */
	frame_list runs;
};

/* Adds one or more to `frames`, outermost first. */
void frame_names_add(struct frame_names *names, struct trace_writer *writer,
		     const struct runtime_ops *runtime, struct runtime_frame frame,
		     frame_list *frames);
void frame_names_clear(struct frame_names *names);
