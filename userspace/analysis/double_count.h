/*
 * Finds a process that two captures recorded at once, such as a host's and one of its containers'.
 * Their times alone do not tell: the captures of two containers overlap too, and add up rightly.
 */
#pragma once

#include "base/intern.h"
#include "trace/reader.h"

/* Files are numbered from 1 here. */
struct process_files {
	uint32_t latest;  /* to have had the process */
	uint32_t longest; /* of the others that had it, the last to end */
};

struct thread_files {
	uint32_t by_mode[MODE_COUNT]; /* the file in which it was last looked at */
};

/* A zeroed one is ready. */
struct double_count_watch {
	VEC(struct thread_files) threads;
	struct intern keys; /* a host, a pid and a mode */
	VEC(struct process_files) processes;
	bool warned;
};

/* Give it each selected event of a pass. It warns once. */
void double_count_watch_add(struct double_count_watch *watch, const struct trace_reader *reader,
			    const struct trace_event *event, const struct notifier *notifier);

/* Ready for another pass, in which a warning is not repeated. */
void double_count_watch_clear(struct double_count_watch *watch);
