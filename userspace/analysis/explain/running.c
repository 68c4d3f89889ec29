#include "analysis/explain/running.h"

#include "base/alloc.h"

struct placed_sample {
	uint64_t position_ns; /* in its thread's running time on the path */
	const struct graph_sample *sample;
};

struct running_time {
	VEC(struct placed_sample) samples;
	uint64_t placed_ns, passed_ns;
	size_t nearest;
};

static bool is_running(const struct step *step)
{
	return step->state == TRACE_RUNNING && !step->doubt;
}

/* `earlier_ns`: samples from so long before the step belong to it. */
static void place_samples(const struct graph_lane *lane, const struct step *step,
			  uint64_t earlier_ns, struct running_time *time)
{
	uint64_t start_ns = step->start_ns - earlier_ns, length_ns = step->duration_ns + earlier_ns;

	for (size_t i = graph_find_sample(lane, start_ns);
	     i < lane->samples.count && lane->samples.items[i].time_ns - start_ns < length_ns; i++)
		vec_push(&time->samples,
			 { time->placed_ns +
				   (unsigned __int128)(lane->samples.items[i].time_ns - start_ns) *
					   step->duration_ns / length_ns,
			   &lane->samples.items[i] });
	time->placed_ns += step->duration_ns;
}

static void append(step_list *steps, const struct step *step)
{
	struct step *last = steps->count ? &vec_last(steps) : NULL;

	if (last && last->thread == step->thread && last->stack == step->stack &&
	    last->state == step->state && last->doubt == step->doubt && last->wait == step->wait &&
	    last->blocked == step->blocked && last->through == step->through)
		last->duration_ns += step->duration_ns;
	else if (step->duration_ns)
		vec_push(steps, *step);
}

static enum step_doubt doubt_of(struct sites *sites, const struct step *step)
{
	uint32_t task = site_task(sites, step->stack);

	if (site_roles(sites, step->stack) & ROLE_SPINS)
		return DOUBT_SPIN;
	return step->task && task && task != SITE_NO_TASK && task != step->task ? DOUBT_OTHER_TASK
										: DOUBT_NONE;
}

static void split(struct graph *graph, struct step rest, struct running_time *time,
		  step_list *steps)
{
	while (rest.duration_ns) {
		const struct placed_sample *nearest = &time->samples.items[time->nearest];
		uint64_t until_ns =
			time->nearest + 1 < time->samples.count
				? nearest->position_ns +
					  (nearest[1].position_ns - nearest->position_ns) / 2
				: UINT64_MAX;
		struct step part = rest;

		part.duration_ns = MIN(rest.duration_ns, until_ns - time->passed_ns);
		part.thread = nearest->sample->thread;
		part.stack = nearest->sample->stack;
		part.doubt = doubt_of(graph->sites, &part);
		append(steps, &part);
		rest.start_ns += part.duration_ns;
		rest.duration_ns -= part.duration_ns;
		time->passed_ns += part.duration_ns;
		time->nearest += time->passed_ns == until_ns && until_ns != UINT64_MAX;
	}
}

step_list running_attribute(struct graph *graph, const step_list *backwards)
{
	AUTO_FREE struct running_time *times = xcalloc(graph->lanes.count, sizeof(*times));
	step_list steps = { 0 };

	for (size_t i = backwards->count; i--;) {
		const struct step *step = &backwards->items[i];
		bool has_short_waits = i + 1 < backwards->count && step[1].lane == step->lane &&
				       step[1].doubt == DOUBT_SHORT_WAITS;

		if (is_running(step))
			place_samples(&graph->lanes.items[step->lane], step,
				      has_short_waits ? step[1].duration_ns : 0,
				      &times[step->lane]);
	}
	vec_reserve(&steps, backwards->count);
	for (size_t i = backwards->count; i--;) {
		const struct step *step = &backwards->items[i];

		if (is_running(step) && times[step->lane].samples.count)
			split(graph, *step, &times[step->lane], &steps);
		else
			append(&steps, step);
	}
	for (size_t lane = 0; lane < graph->lanes.count; lane++)
		vec_free(&times[lane].samples);
	return steps;
}
