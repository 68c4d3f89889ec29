/* What windows.c tells the sequencer: which probes are in, and how far each process has got. */
#pragma once

#include "target/process.h"

enum watch {
	WATCH_PAUSED, /* what happens now is not to be counted */
	WATCH_SAMPLE, /* the start of a window, which also stands for the time since the last */
	WATCH_ALL,    /* the rest of a window, if the budget keeps it open */
	WATCH_FREES,
	WATCH_NOTHING,
};

/* Of one process, over some time. */
struct progress {
	double wall_ns;
	double cpu_ns, cost_ns; /* the second is the probes' part of the first */
	double ticks;		/* hits of the progress points */
	double frees;		/* that probes have seen */
};

struct process_progress {
	struct process *process; /* a reference */
	struct progress progress;
	bool has_missed;
};

struct watch_mark {
	uint64_t time_ns;
	VEC(struct process_progress) processes; /* since the last mark */
	bool points_changed;			/* so ticks before and after cannot be compared */
	enum watch watch;			/* from now on */
};
