/*
 * The walk starts at the call's end and goes back in time. While the thread runs, or waits for a
 * CPU, a timer or a device, that is the path. Where another thread woke it, the walk visits that
 * thread, and goes on in the same way.
 *
 * The question is when to come back. A thread that holds a lock, or that has its own business,
 * answers only for the time that the first one waited: the visit ends where the wait began. But a
 * thread that was working for the first one, such as the compiler that make has started, answers
 * for all the time since it was set going, whatever the first one did meanwhile. That visit lasts
 * until the trail leads back by itself.
 */
#include "analysis/explain/path.h"

#include "analysis/explain/running.h"
#include "base/alloc.h"

/* After its last record, a thread that has had no sample for so many periods may be blocked. */
#define SILENT_PERIODS 4

struct visit {
	uint32_t lane;
	uint64_t floor_ns;		/* where it ends at the latest */
	const struct graph_wait *cause; /* the wait of the lane before, which led here */
	/* For an event loop. Only its last wait before it answered is known to be for the call. */
	const struct graph_wait *last_poll;
	bool is_adrift;
};

struct walk {
	struct graph *graph;
	const struct subject *subject;
	uint64_t time_ns;
	VEC(struct visit) visits;
	uint32_t *depths; /* by lane: its place among the visits, plus 1 */
	step_list steps;  /* the latest first */
};

static const struct graph_lane *lane_at(const struct walk *walk, uint32_t lane)
{
	return &walk->graph->lanes.items[lane];
}

/* 0 if all that the thread does holds the call up, whichever task it is for. */
static uint32_t answering_task(const struct walk *walk, const struct visit *visit)
{
	if (walk->subject->kind == SUBJECT_COMMAND)
		return 0;
	if (!visit->cause)
		return walk->subject->kind == SUBJECT_SPAN ? SITE_NO_TASK : 0;
	if (graph_waits_for_lock(walk->graph, visit->cause) || visit->cause->cause == WAIT_EXIT)
		return 0;
	return site_task(walk->graph->sites, visit->cause->waker_stack) ?: SITE_NO_TASK;
}

/* Takes the walk back to `start_ns`, or to the end of the visit. */
static void add_step(struct walk *walk, uint64_t start_ns, struct step step)
{
	const struct visit *visit = &vec_last(&walk->visits);

	step.start_ns = MAX(start_ns, visit->floor_ns);
	if (step.start_ns >= walk->time_ns)
		return;
	step.duration_ns = walk->time_ns - step.start_ns;
	step.lane = visit->lane;
	step.thread = step.thread ?: lane_at(walk, visit->lane)->thread;
	step.blocked = walk->visits.count > 1 ? walk->visits.items[1].cause : NULL;
	step.through = walk->visits.count > 2 ? walk->visits.items[2].cause->thread : 0;
	step.task = answering_task(walk, visit);
	if (visit->is_adrift)
		step = (struct step){ step.start_ns,
				      step.duration_ns,
				      NULL,
				      step.blocked,
				      step.lane,
				      step.thread,
				      .through = step.through,
				      .doubt = DOUBT_EVENT_LOOP };
	walk->time_ns = step.start_ns;
	vec_push(&walk->steps, step);
}

static struct step step_in(const struct graph_wait *wait, uint8_t state, enum step_doubt doubt)
{
	return (struct step){ .wait = wait,
			      .thread = wait->thread,
			      .stack = wait->stack,
			      .state = state,
			      .doubt = doubt };
}

/* Where the trail of a thread is lost, it answers for no more than the wait that led to it. */
static void add_unknown(struct walk *walk, uint64_t start_ns)
{
	struct visit *visit = &vec_last(&walk->visits);

	if (visit->cause && start_ns < visit->cause->since_ns)
		visit->floor_ns = MAX(visit->floor_ns, MIN(visit->cause->since_ns, walk->time_ns));
	add_step(walk, start_ns, (struct step){ .doubt = DOUBT_NO_RECORD });
}

static void begin_visit(struct walk *walk, struct visit visit)
{
	vec_push(&walk->visits, visit);
	walk->depths[visit.lane] = walk->visits.count;
}

static void end_visit(struct walk *walk)
{
	walk->depths[walk->visits.items[--walk->visits.count].lane] = 0;
}

/* To a lane that is waiting for the present one. False if it was blocked at this time too. */
static bool return_to(struct walk *walk, uint32_t lane)
{
	size_t depth = walk->depths[lane];

	if (depth == walk->visits.count ||
	    walk->time_ns > walk->visits.items[depth].cause->since_ns)
		return false;
	while (walk->visits.count > depth)
		end_visit(walk);
	vec_last(&walk->visits).last_poll = NULL;
	vec_last(&walk->visits).is_adrift = false;
	return true;
}

/* Whether the waker was already working for the call when the wait began. */
static bool works_for_call(const struct walk *walk, const struct graph_wait *wait)
{
	const struct graph_lane *waker = lane_at(walk, wait->waker);
	size_t before = graph_find_wait(waker, wait->since_ns);

	if (wait->cause == WAIT_EXIT || waker->born_ns >= walk->subject->start_ns ||
	    (walk->subject->kind == SUBJECT_SPAN && walk->visits.count == 1))
		return true;
	before += before < waker->waits.count &&
		  waker->waits.items[before].woken_ns <= wait->since_ns;
	return before && walk->depths[waker->waits.items[before - 1].started_by];
}

/* The wait that the lock's holder at this time went on to end, and since when it held the lock. */
static const struct graph_wait *find_release(const struct walk *walk, const struct graph_wait *wait,
					     uint64_t *since_ns)
{
	const struct graph_futex *lock = &walk->graph->futexes.items[wait->futex];
	size_t low = 0, high = lock->releases.count;
	const struct graph_wait *release;

	*since_ns = wait->since_ns + wait->queued_ns;
	if (walk->time_ns > *since_ns)
		return wait;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (lock->releases.items[middle]->woken_ns < walk->time_ns)
			low = middle + 1;
		else
			high = middle;
	}
	*since_ns = MAX(wait->since_ns, low ? lock->releases.items[low - 1]->woken_ns : 0);
	release = low < lock->releases.count ? lock->releases.items[low] : NULL;
	if (!release || !release->queued_ns)
		return release;
	if (walk->time_ns <= release->since_ns + release->queued_ns)
		return NULL;
	*since_ns = MAX(*since_ns, release->since_ns + release->queued_ns);
	return release;
}

static void follow_waker(struct walk *walk, const struct graph_wait *wait)
{
	uint64_t floor_ns = vec_last(&walk->visits).floor_ns, since_ns = wait->since_ns;
	bool is_lock = graph_waits_for_lock(walk->graph, wait);
	const struct graph_wait *edge = is_lock ? find_release(walk, wait, &since_ns) : wait;

	if (!edge || (walk->depths[edge->waker] && !return_to(walk, edge->waker)))
		add_step(walk, since_ns, step_in(wait, wait->state, DOUBT_NO_WAKER));
	else if (!walk->depths[edge->waker])
		begin_visit(walk, (struct visit){ .lane = edge->waker,
						  .floor_ns = !is_lock && works_for_call(walk, wait)
								      ? floor_ns
								      : MAX(floor_ns, since_ns),
						  .cause = wait });
}

/* Whether the thread, in this wait, is between the tasks of several callers. */
static bool is_between_tasks(const struct walk *walk, const struct graph_wait *wait)
{
	if (walk->visits.count == 1 && walk->subject->kind == SUBJECT_CALL)
		return false;
	return (wait->flags & WAIT_IN_POLL &&
		(lane_at(walk, vec_last(&walk->visits).lane)->multiplexes ||
		 (walk->visits.count == 1 && walk->subject->kind == SUBJECT_SPAN))) ||
	       site_roles(walk->graph->sites, wait->stack) & ROLE_SCHEDULES;
}

static void watch_for_drift(struct walk *walk, const struct graph_wait *wait)
{
	struct visit *visit = &vec_last(&walk->visits);

	if (!is_between_tasks(walk, wait))
		return;
	if (visit->last_poll && (!wait->waker || wait->waker != visit->last_poll->waker) &&
	    !walk->depths[wait->waker])
		visit->is_adrift = true;
	visit->last_poll = visit->last_poll ?: wait;
}

static void pass_wait(struct walk *walk, const struct graph_wait *wait)
{
	const struct visit *visit = &vec_last(&walk->visits);

	if (walk->time_ns > wait->woken_ns) {
		bool spins = site_roles(walk->graph->sites, wait->stack) & ROLE_SPINS;

		add_step(walk, wait->woken_ns,
			 step_in(wait, TRACE_RUNNABLE, spins ? DOUBT_SPIN : DOUBT_NONE));
		return;
	}
	watch_for_drift(walk, wait);
	if (wait->waker && (!visit->is_adrift || walk->depths[wait->waker]))
		follow_waker(walk, wait);
	else
		add_step(walk, wait->since_ns,
			 step_in(wait, wait->state,
				 wait->cause == WAIT_UNKNOWN ? DOUBT_NO_WAKER : DOUBT_NONE));
}

static void pass_birth(struct walk *walk, const struct graph_wait *birth)
{
	struct visit visit = vec_last(&walk->visits);
	uint32_t parent = birth->waker;

	if (!parent || lane_at(walk, parent)->born_ns >= walk->time_ns) {
		add_unknown(walk, 0);
	} else if (!walk->depths[parent]) {
		end_visit(walk);
		begin_visit(walk,
			    (struct visit){ parent, visit.floor_ns, visit.cause, NULL, false });
	} else if (!return_to(walk, parent)) {
		add_unknown(walk, visit.floor_ns);
	}
}

/* Where in a run its short waits lay is not known, so every part of it has its share. */
static void pass_run(struct walk *walk, const struct graph_wait *next)
{
	uint64_t start_ns = MAX(next->run_ns, vec_last(&walk->visits).floor_ns);
	uint64_t skipped_ns = (unsigned __int128)(walk->time_ns - start_ns) *
			      MIN(next->skipped_ns, next->since_ns - next->run_ns) /
			      (next->since_ns - next->run_ns);

	add_step(walk, start_ns + skipped_ns, (struct step){ .thread = next->thread });
	add_step(walk, start_ns,
		 (struct step){ .thread = next->thread, .doubt = DOUBT_SHORT_WAITS });
}

/* The time after the thread's last record, which may be NULL. */
static void pass_tail(struct walk *walk, const struct graph_lane *lane,
		      const struct graph_wait *last)
{
	uint64_t start_ns = last ? last->end_ns : walk->graph->start_ns, seen_ns = start_ns;
	size_t later = graph_find_sample(lane, walk->time_ns);

	if (later)
		seen_ns = MAX(seen_ns, lane->samples.items[later - 1].time_ns);
	if (start_ns >= walk->time_ns) {
		add_unknown(walk, 0);
	} else if (last && last->cause >= WAIT_DIED) {
		add_unknown(walk, start_ns);
	} else {
		if (walk->time_ns - MAX(seen_ns, vec_last(&walk->visits).floor_ns) >
		    SILENT_PERIODS * walk->graph->period_ns)
			add_unknown(walk, seen_ns);
		add_step(walk, start_ns, (struct step){ .thread = last ? last->thread : 0 });
	}
}

static void step_back(struct walk *walk)
{
	const struct graph_lane *lane = lane_at(walk, vec_last(&walk->visits).lane);
	size_t index = graph_find_wait(lane, walk->time_ns);
	const struct graph_wait *before = index ? &lane->waits.items[index - 1] : NULL;
	const struct graph_wait *wait =
		index < lane->waits.count ? &lane->waits.items[index] : NULL;

	if (!wait)
		pass_tail(walk, lane, before);
	else if (walk->time_ns > wait->since_ns)
		pass_wait(walk, wait);
	else if (wait->cause == WAIT_BORN)
		pass_birth(walk, wait);
	else if (walk->time_ns > wait->run_ns)
		pass_run(walk, wait);
	else
		add_unknown(walk, before ? before->end_ns : 0);
}

/* A goroutine is known to have been on its last thread only while that shows its function. */
static void cut_at_goroutine_switch(const struct walk *walk, step_list *steps)
{
	const struct subject *subject = walk->subject;

	for (size_t i = steps->count; i--;) {
		struct step *step = &steps->items[i];
		uint32_t stack = step->blocked ? step->blocked->stack : step->stack;

		if (stack ? stack_has_function(walk->graph->sites->source->reader, stack,
					       subject->name)
			  : !step->blocked && !step->wait)
			continue;
		*step = (struct step){
			.start_ns = subject->start_ns,
			.duration_ns = step->start_ns + step->duration_ns - subject->start_ns,
			.lane = graph_lane_of(walk->graph, subject->thread),
			.thread = subject->thread,
			.doubt = DOUBT_GOROUTINE,
		};
		vec_drop_first(steps, i);
		return;
	}
}

step_list path_find(struct graph *graph, const struct subject *subject)
{
	uint32_t lane = graph_lane_of(graph, subject->thread);
	AUTO_FREE uint32_t *depths = xcalloc(graph->lanes.count, sizeof(*depths));
	struct walk walk = { graph, subject, subject->end_ns, .depths = depths };
	step_list steps;

	begin_visit(&walk, (struct visit){ .lane = lane, .floor_ns = subject->start_ns });
	while (walk.time_ns > subject->start_ns) {
		if (walk.time_ns <= vec_last(&walk.visits).floor_ns)
			end_visit(&walk);
		else
			step_back(&walk);
	}
	steps = running_attribute(graph, &walk.steps);
	if (subject->kind == SUBJECT_GOROUTINE)
		cut_at_goroutine_switch(&walk, &steps);
	vec_free(&walk.visits);
	vec_free(&walk.steps);
	return steps;
}

const char *step_state_name(const struct step *step)
{
	return step->doubt ? "unknown" : trace_state_name(step->state);
}

const char *step_doubt_text(const struct step *step)
{
	static const char *const texts[] = {
		[DOUBT_NONE] = "",
		[DOUBT_NO_RECORD] = "the trace has no record of this time",
		[DOUBT_SHORT_WAITS] = "waits that were too short to be recorded",
		[DOUBT_NO_WAKER] = "a wait whose waker was not seen",
		[DOUBT_SPIN] = "a spin, which does not show what it waits for",
		[DOUBT_EVENT_LOOP] = "an event loop's or a scheduler's own choice of what runs",
		[DOUBT_OTHER_TASK] = "its event loop ran another task, perhaps an unrelated one",
		[DOUBT_GOROUTINE] = "the goroutine was parked, or on another thread",
	};

	return texts[step->doubt];
}
