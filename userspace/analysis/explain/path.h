/* The critical path of a call: at each moment, the thread that held it up and what that was doing.
 */
#pragma once

#include "analysis/explain/graph.h"
#include "analysis/explain/subjects.h"

/* Why a step cannot be followed. */
enum step_doubt {
	DOUBT_NONE,
	DOUBT_NO_RECORD,
	DOUBT_SHORT_WAITS,
	DOUBT_NO_WAKER,
	DOUBT_SPIN,
	DOUBT_EVENT_LOOP,
	DOUBT_OTHER_TASK,
	DOUBT_GOROUTINE,
};

struct step {
	uint64_t start_ns, duration_ns;
	const struct graph_wait *wait;	  /* that its thread is in; NULL if it runs */
	const struct graph_wait *blocked; /* that the call's own thread is in, if this is another */
	uint32_t lane, thread, stack;
	uint32_t through; /* the thread that the call waited for directly, if this is yet another */
	uint32_t task;	  /* if its thread is an event loop: that from which it answered; see
			     site_task() */
	uint8_t state;	  /* enum trace_thread_state; means nothing with a doubt */
	uint8_t doubt;
};

typedef VEC(struct step) step_list;

/* In time order, and without a gap. The graph must cover the subject's time. */
step_list path_find(struct graph *graph, const struct subject *subject);

/* "running", "sleeping", "io-wait", "runnable" or "unknown". */
const char *step_state_name(const struct step *step);

/* A phrase that says why it is unknown. */
const char *step_doubt_text(const struct step *step);

/* Whether the thread is blocked, and what ended that is the end of the trail. */
static inline bool step_is_blocked(const struct step *step)
{
	return !step->doubt && step->state != TRACE_RUNNING && step->state != TRACE_RUNNABLE;
}
