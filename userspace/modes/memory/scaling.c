#include "modes/memory/scaling.h"

#include "base/clock.h"

#include <math.h>

/* The cost of probes is known to about this share of itself. */
#define COST_ERROR 0.25
/* So this much of it is taken for work at least. */
#define LEAST_WORK 0.1
/* A process whose CPU time is this share of the clock's is taken to be held up by probes. */
#define BUSY 0.25
#define LEAST_SAMPLE_NS (0.5 * NS_PER_MS)
#define LEAST_EVENTS 15
#define LEAST_PAIRS 3
/* With this standard error, the most direct way is good enough. */
#define SURE 0.1

static void add(struct progress *sum, const struct progress *more)
{
	sum->wall_ns += more->wall_ns;
	sum->cpu_ns += more->cpu_ns;
	sum->cost_ns += more->cost_ns;
	sum->ticks += more->ticks;
	sum->frees += more->frees;
}

static double work_of(const struct progress *progress)
{
	return fmax(progress->cpu_ns - progress->cost_ns, LEAST_WORK * progress->cost_ns);
}

static double error_of_work(const struct progress *progress)
{
	return work_of(progress) ? fmin(COST_ERROR * progress->cost_ns / work_of(progress), 1) : 1;
}

void scaling_add(struct scaling *scaling, enum watch watch, const struct progress *progress)
{
	if (watch == WATCH_PAUSED)
		return;
	add(watch >= WATCH_FREES ? &scaling->gap : &scaling->open, progress);
	if (watch == WATCH_SAMPLE)
		add(&scaling->sample, progress);
	if (watch == WATCH_FREES)
		add(&scaling->tail, progress);
	if (watch != WATCH_NOTHING && !scaling->since_blind.wall_ns)
		return;
	add(&scaling->since_blind, progress);
	if (watch != WATCH_NOTHING)
		add(&scaling->frees_seen, progress);
}

static void add_pair(struct ratio *ratio, double weight, double events, double y)
{
	double x = weight * events;

	ratio->x += x;
	ratio->y += y;
	ratio->xx += x * x;
	ratio->xy += x * y;
	ratio->yy += y * y;
	ratio->events += events;
	ratio->pairs += x || y;
}

static void end_gap(struct scaling *scaling, double weight)
{
	const struct progress *gap = &scaling->gap, *tail = &scaling->tail;
	double tail_weight = tail->wall_ns ? gap->wall_ns / tail->wall_ns : 0;

	if (!scaling->ticks_are_void)
		add_pair(&scaling->sample_ticks, weight, scaling->sample.ticks, gap->ticks);
	if (!scaling->ticks_are_void && tail_weight)
		add_pair(&scaling->tail_ticks, tail_weight, tail->ticks, gap->ticks);
	if (tail_weight)
		add_pair(&scaling->frees, weight, scaling->sample.frees, tail_weight * tail->frees);
	scaling->gap_count++;
	add(&scaling->gaps, gap);
	add(&scaling->tails, tail);
	scaling->gap = scaling->tail = (struct progress){ 0 };
	scaling->ticks_are_void = false;
}

double scaling_end_sample(struct scaling *scaling)
{
	const struct progress *gap = &scaling->gap, *sample = &scaling->sample;
	bool is_busy = gap->cpu_ns >= BUSY * gap->wall_ns;
	bool has_run = fmax(sample->cpu_ns, sample->cost_ns) >= LEAST_SAMPLE_NS;
	double weight = 0;

	/* If a busy process has not had a CPU, the next sample stands for this gap too. */
	if (gap->wall_ns && sample->wall_ns && (has_run || !is_busy)) {
		/* CPU time moves in ticks as long as a sample, so a cost that fills it says more.
		 */
		struct progress own = { .cpu_ns = 2 * sample->cost_ns > sample->cpu_ns
							  ? 0
							  : sample->cpu_ns,
					.cost_ns = sample->cost_ns };

		if (!is_busy)
			weight = gap->wall_ns / sample->wall_ns;
		if (is_busy || sample->cost_ns >= BUSY * sample->wall_ns) {
			weight = fmax(weight, work_of(gap) / work_of(&own));
			scaling->doubt_ns += work_of(gap) * error_of_work(&own);
		}
		end_gap(scaling, weight);
	}
	scaling->sample = (struct progress){ 0 };
	return weight;
}

struct factor {
	double value;
	double error; /* standard, as a share of it; infinite if nothing is known */
};

static struct factor estimate(const struct ratio *ratio)
{
	double value, residue;

	if (ratio->events < LEAST_EVENTS || ratio->pairs < LEAST_PAIRS || !ratio->x || !ratio->y)
		return (struct factor){ 1, INFINITY };
	value = ratio->y / ratio->x;
	residue = ratio->yy - 2 * value * ratio->xy + value * value * ratio->xx;
	return (struct factor){ value, sqrt(fmax(residue, 0) * ratio->pairs / (ratio->pairs - 1)) /
					       ratio->y };
}

static struct factor product(struct factor a, struct factor b)
{
	return (struct factor){ a.value * b.value, hypot(a.error, b.error) };
}

static struct factor surer(struct factor a, struct factor b)
{
	return a.error <= b.error ? a : b;
}

/* How much slower than in the whole of a gap the process runs in its tail, by time alone. */
static struct factor tail_slowdown(const struct scaling *scaling)
{
	const struct progress *gaps = &scaling->gaps;
	struct progress tails = scaling->tails;

	if (!tails.wall_ns || !work_of(gaps))
		return (struct factor){ 1, INFINITY };
	if (gaps->cpu_ns < BUSY * gaps->wall_ns)
		return (struct factor){ 1, fmin(tails.cost_ns / tails.wall_ns, 1) };
	tails.cpu_ns = tails.wall_ns * gaps->cpu_ns / gaps->wall_ns;
	return (struct factor){ work_of(gaps) / gaps->wall_ns * tails.wall_ns / work_of(&tails),
				error_of_work(&tails) };
}

static struct factor calibrate(const struct scaling *scaling)
{
	struct factor frees = estimate(&scaling->frees),
		      by_ticks = estimate(&scaling->sample_ticks);
	struct factor by_time = { 1, scaling->doubt_ns / work_of(&scaling->gaps) };
	struct factor by_tails = product(frees, tail_slowdown(scaling));

	if (by_ticks.error > SURE)
		by_ticks = surer(by_ticks, product(frees, estimate(&scaling->tail_ticks)));
	/* Neither error is taken for more than all, but the tails' is the smaller. */
	if (by_tails.error < 2 * by_time.error)
		by_time = by_tails;
	/* Time also misleads where a program paces itself, which the points then show. */
	if (fabs(log(by_ticks.value / by_time.value)) > 3 * by_ticks.error)
		return by_ticks;
	return surer(by_ticks, by_time);
}

static double free_chance(const struct scaling *scaling)
{
	const struct progress *all = &scaling->since_blind, *seen = &scaling->frees_seen;
	struct factor slowdown = surer(estimate(&scaling->tail_ticks), tail_slowdown(scaling));
	double by_clock = all->wall_ns ? seen->wall_ns / all->wall_ns : 1;

	/* Probes only ever slow a program, so the clock gives the most that it can be. */
	if (seen->ticks >= LEAST_EVENTS)
		return fmin(seen->ticks / all->ticks, 1.5 * by_clock);
	return by_clock / fmax(slowdown.value, 1);
}

struct scale scaling_result(const struct scaling *scaling)
{
	double pending = work_of(&scaling->gap), covered = work_of(&scaling->gaps);
	double open = work_of(&scaling->open);
	struct scale scale = { .is_exact = !pending && !covered,
			       .seen = 1,
			       .weighted = 1,
			       .free_chance = free_chance(scaling) };

	if (covered) {
		struct factor factor = calibrate(scaling);

		scale.gap_seconds = scaling->gaps.wall_ns / scaling->gap_count / 1e9;
		/* The last gap has had no sample yet, and is taken to be like the others. */
		scale.weighted = factor.value * (1 + pending / covered);
		scale.error = hypot(factor.error, pending / (pending + covered));
	} else if (pending) {
		/* There is only the program's start to go by. */
		scale.seen += open ? pending / open : 0;
		scale.error = 1;
	}
	return scale;
}
