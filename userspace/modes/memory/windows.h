/*
 * Holds the heap's probes to --max-overhead. The targets earn credit as they work, and probes spend
 * it. While it lasts, all probes stay in and the figures are exact. After that they go in for short
 * windows, at times that do not depend on what the program does:
 *
 *	allocations  ======            ==              ==
 *	frees        ==========        =======         =======
 *
 * Frees cost far less to see, so they are watched for longer. That shows the end of the window's
 * short-lived blocks, and gives survival.c more of its evidence. For the control thread.
 */
#pragma once

#include "modes/memory/progress_points.h"
#include "modes/memory/watch.h"
#include "probes/work_clock.h"

/* Set the first five, and zero the rest. */
struct windows {
	struct heap_probes *probes;
	struct progress_points *points;
	double share; /* of the targets' time; 0 for no limit */
	void (*mark)(void *context, struct watch_mark *mark); /* takes what is in it */
	void *context;

	enum watch watch;
	uint64_t since_ns, marked_ns, booked_ns;
	double credit_ns, wanted_ns;
	double tail_ns; /* the credit below which frees are no longer watched */
	double load;	/* the CPUs that the targets have kept busy of late */
	uint64_t cost_ns;
	uint32_t count;
	bool points_changed, is_priced;
	struct work_clock clock;
	struct idmap readings; /* by the processes' serials */
	struct wake_timer *timer;
};

void windows_clear(struct windows *windows);

void windows_changed(struct windows *windows, const struct target_change *change);

/* Before the tracker attaches: opens the first window. */
int windows_start(struct windows *windows, struct error *error);

void windows_maintain(struct windows *windows);

/* Marks the progress up to now. */
void windows_catch_up(struct windows *windows);

/* Before the tracker detaches. */
void windows_stop(struct windows *windows);
