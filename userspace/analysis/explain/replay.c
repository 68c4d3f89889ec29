/*
 * The replay goes forward through all threads, and keeps for each its lead: how much earlier it
 * would have got to this point. It does so for all the functions at once.
 *
 * A thread gains half of what it spends in the function, running or waiting for something that is
 * no target. A wait for a thread that works for the call ends when that one would have ended it. A
 * wait for a lock, or for a thread with business of its own, keeps its length, less what the other
 * thread gains meanwhile. A thread is preempted wherever it happens to be, so that wait shrinks as
 * all of its running does.
 *
 * A join that never had to wait leaves no trace, but may well wait once the others are faster. So a
 * helper that has come to rest is taken to be needed by the thread that set it going, at that one's
 * next wait, and by the end of the call.
 */
#include "analysis/explain/replay.h"

#include "analysis/identity.h"
#include "base/alloc.h"

#define foreach_function(k) for (size_t k = 0; (k) < PREDICTIONS_MAX; (k)++)

struct runner {
	uint64_t lead[PREDICTIONS_MAX];
	uint64_t gained[PREDICTIONS_MAX];	     /* like the lead, but never lost again */
	uint64_t waker_gained[PREDICTIONS_MAX];	     /* when its present wait began */
	uint64_t owed_ns[PREDICTIONS_MAX];	     /* when its helpers would have come to rest */
	uint64_t ran_in_ns[PREDICTIONS_MAX], ran_ns; /* by its samples, in all the subject's time */
	size_t next_sample;
	uint32_t starter;
	bool works_for_call, is_near;
};

struct moment {
	uint64_t time_ns;
	const struct graph_wait *wait;
	uint32_t lane;
	bool is_end;
};

typedef VEC(struct moment) moment_list;

struct replay {
	struct graph *graph;
	const struct subject *subject;
	const struct predictions *predictions;
	struct runner *runners; /* by lane */
	uint32_t own_lane;
	uint64_t owed_ns[PREDICTIONS_MAX];
	VEC(uint32_t) masks; /* by site: a bit for each function that it is in */
};

static uint32_t functions_in(struct replay *replay, uint32_t stack)
{
	uint32_t id = site_of(replay->graph->sites, stack);

	vec_extend(&replay->masks, 1);
	while (replay->masks.count <= id) {
		const struct site *site = site_get(replay->graph->sites, replay->masks.count);
		uint32_t mask = replay->masks.items[site->parent];

		for (size_t k = 0; k < replay->predictions->count; k++)
			mask |= (uint32_t)(replay->predictions->items[k].name == site->name) << k;
		vec_push(&replay->masks, mask);
	}
	return replay->masks.items[id];
}

static void spend(struct replay *replay, struct runner *runner, uint32_t stack, uint64_t ns)
{
	for (uint32_t mask = functions_in(replay, stack); mask; mask &= mask - 1) {
		runner->lead[__builtin_ctz(mask)] += ns / 2;
		runner->gained[__builtin_ctz(mask)] += ns / 2;
	}
}

static void weigh_running(struct replay *replay, uint32_t id)
{
	const struct graph_lane *lane = &replay->graph->lanes.items[id];
	struct runner *runner = &replay->runners[id];

	for (size_t i = runner->next_sample;
	     i < lane->samples.count && lane->samples.items[i].time_ns <= replay->subject->end_ns;
	     i++) {
		const struct graph_sample *sample = &lane->samples.items[i];

		runner->ran_ns += sample->weight_ns;
		for (uint32_t mask = functions_in(replay, sample->stack); mask; mask &= mask - 1)
			runner->ran_in_ns[__builtin_ctz(mask)] += sample->weight_ns;
	}
}

static void be_preempted(struct runner *runner, uint64_t ns)
{
	foreach_function(k)
	{
		uint64_t gain =
			(unsigned __int128)ns * runner->ran_in_ns[k] / MAX(runner->ran_ns, 1) / 2;

		runner->lead[k] += gain;
		runner->gained[k] += gain;
	}
}

static struct runner *advance(struct replay *replay, uint32_t id, uint64_t time_ns)
{
	const struct graph_lane *lane = &replay->graph->lanes.items[id];
	struct runner *runner = &replay->runners[id];

	for (; runner->next_sample < lane->samples.count; runner->next_sample++) {
		const struct graph_sample *sample = &lane->samples.items[runner->next_sample];

		if (sample->time_ns > time_ns)
			break;
		spend(replay, runner, sample->stack, sample->weight_ns);
	}
	return runner;
}

static void come_to_rest(struct replay *replay, const struct runner *helper, uint64_t time_ns)
{
	struct runner *starter = &replay->runners[helper->starter];

	foreach_function(k)
	{
		uint64_t rest_ns = time_ns - MIN(helper->lead[k], time_ns);

		starter->owed_ns[k] = MAX(starter->owed_ns[k], rest_ns);
		replay->owed_ns[k] = MAX(replay->owed_ns[k], rest_ns);
	}
}

static void begin_wait(struct replay *replay, const struct moment *moment)
{
	const struct graph_wait *wait = moment->wait;
	struct runner *runner = advance(replay, moment->lane, moment->time_ns);

	if (wait->waker)
		memcpy(runner->waker_gained, advance(replay, wait->waker, moment->time_ns)->gained,
		       sizeof(runner->waker_gained));
	if (moment->lane != replay->own_lane && runner->works_for_call && runner->is_near &&
	    (wait->waker || wait->cause >= WAIT_DIED) && !graph_waits_for_lock(replay->graph, wait))
		come_to_rest(replay, runner, moment->time_ns);
}

static void be_woken(struct replay *replay, const struct moment *moment, uint64_t blocked_ns)
{
	const struct graph_wait *wait = moment->wait;
	const struct runner *waker = advance(replay, wait->waker, moment->time_ns);
	struct runner *runner = &replay->runners[moment->lane];
	bool is_lock = graph_waits_for_lock(replay->graph, wait);
	bool follows = waker->works_for_call && !is_lock;
	bool is_new = replay->graph->lanes.items[moment->lane].born_ns >= replay->subject->start_ns;

	foreach_function(k)
	{
		uint64_t gain = MIN(waker->gained[k] - runner->waker_gained[k], blocked_ns / 2);

		runner->gained[k] += gain;
		runner->lead[k] = follows ? MIN(runner->lead[k] + blocked_ns, waker->lead[k])
					  : runner->lead[k] + gain;
		if (!is_lock)
			runner->lead[k] =
				MIN(runner->lead[k], moment->time_ns - runner->owed_ns[k]);
	}
	if (is_lock || is_new || moment->lane == replay->own_lane)
		return;
	runner->works_for_call = follows;
	if (waker->starter != moment->lane)
		runner->starter = wait->waker;
}

static void be_born(struct replay *replay, const struct moment *moment)
{
	const struct runner *parent = advance(replay, moment->wait->waker, moment->time_ns);
	struct runner *runner = &replay->runners[moment->lane];

	memcpy(runner->lead, parent->lead, sizeof(runner->lead));
	runner->works_for_call |= parent->works_for_call;
	runner->starter = moment->wait->waker;
}

static void end_wait(struct replay *replay, const struct moment *moment)
{
	const struct graph_wait *wait = moment->wait;
	uint64_t blocked_ns = moment->time_ns - MAX(wait->since_ns, replay->subject->start_ns);

	if (wait->cause == WAIT_BORN)
		be_born(replay, moment);
	else if (wait->cause == WAIT_PREEMPTED)
		be_preempted(&replay->runners[moment->lane], blocked_ns);
	else if (wait->waker)
		be_woken(replay, moment, blocked_ns);
	else
		spend(replay, &replay->runners[moment->lane], wait->stack, blocked_ns);
}

static int compare_moments(const void *left, const void *right)
{
	const struct moment *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns) ?: COMPARE(a->is_end, b->is_end);
}

static void list_moments(const struct replay *replay, uint32_t id, moment_list *moments)
{
	const struct graph_lane *lane = &replay->graph->lanes.items[id];
	const struct subject *subject = replay->subject;

	for (size_t i = graph_find_wait(lane, subject->start_ns);
	     i < lane->waits.count && lane->waits.items[i].since_ns <= subject->end_ns; i++) {
		const struct graph_wait *wait = &lane->waits.items[i];
		uint64_t end_ns = wait->cause == WAIT_PREEMPTED ? wait->end_ns : wait->woken_ns;

		if (end_ns < subject->start_ns)
			continue;
		if (wait->cause != WAIT_BORN && wait->cause != WAIT_PREEMPTED)
			vec_push(moments,
				 { MAX(wait->since_ns, subject->start_ns), wait, id, false });
		if (end_ns <= subject->end_ns)
			vec_push(moments, { end_ns, wait, id, true });
	}
}

void replay(struct graph *graph, const struct subject *subject, struct predictions *predictions)
{
	const struct trace_reader *reader = graph->sites->source->reader;
	uint32_t own_lane = graph_lane_of(graph, subject->thread);
	AUTO_FREE struct runner *runners = xcalloc(graph->lanes.count, sizeof(*runners));
	struct replay replay = { graph, subject, predictions, runners, .own_lane = own_lane };
	AUTO_VEC moment_list moments = { 0 };
	const struct runner *own;

	for (uint32_t id = 1; id < graph->lanes.count; id++) {
		const struct graph_lane *lane = &graph->lanes.items[id];

		runners[id].next_sample = graph_find_sample(lane, subject->start_ns);
		runners[id].is_near = lane->born_ns >= subject->start_ns ||
				      process_of(reader, lane->thread)->pid ==
					      process_of(reader, subject->thread)->pid;
		runners[id].works_for_call =
			id == own_lane || (subject->kind == SUBJECT_COMMAND && runners[id].is_near);
		weigh_running(&replay, id);
		list_moments(&replay, id, &moments);
	}
	vec_sort(&moments, compare_moments);
	vec_foreach(moment, &moments)
		(moment->is_end ? end_wait : begin_wait)(&replay, moment);
	own = advance(&replay, own_lane, subject->end_ns);
	for (size_t k = 0; k < predictions->count; k++)
		predictions->items[k].saved_ns =
			MIN(MIN(own->lead[k], subject->end_ns - replay.owed_ns[k]),
			    (subject->end_ns - subject->start_ns) / 2);
	vec_free(&replay.masks);
}
