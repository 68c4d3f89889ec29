#include "analysis/explain/prediction.h"

#include "analysis/explain/replay.h"
#include "analysis/identity.h"
#include "base/text.h"

#define OFF_PATH_MAX 4
/* A function with less than this part of the call, or than so many samples, is not worth it. */
#define LEAST_SHARE 20
#define LEAST_PERIODS 2
#define UNKNOWN_SHARE 10
/* Of functions that only call one another, the innermost so many. */
#define CHAIN_MAX 3

enum tally {
	ON_PATH,
	IN_DOUBT,
	BUSY, /* on the path or beside it */
	TALLY_COUNT,
};

struct candidate {
	uint32_t name, depth;
	uint64_t counted; /* the last tally that it was in, so that recursion counts once */
	uint64_t ns[TALLY_COUNT];
};

struct choice {
	struct graph *graph;
	const struct subject *subject;
	VEC(struct candidate) candidates; /* by name */
	uint64_t tallies;
};

/* The callers of the traced function have no say in its time. */
static void credit(struct choice *choice, const struct idmap *by_site, enum tally tally)
{
	const struct sites *sites = choice->graph->sites;

	idmap_foreach(entry, by_site) {
		choice->tallies++;
		for (const struct site *site = site_get(sites, entry->key); site->depth;
		     site = site_get(sites, site->parent)) {
			struct candidate *candidate;

			vec_extend(&choice->candidates, (size_t)site->name + 1);
			candidate = &choice->candidates.items[site->name];
			if (candidate->counted != choice->tallies)
				candidate->ns[tally] += entry->value;
			candidate->counted = choice->tallies;
			candidate->name = site->name;
			candidate->depth = MAX(candidate->depth, site->depth);
			if (choice->subject->kind != SUBJECT_COMMAND &&
			    streq(site_name(sites, site->name), choice->subject->name))
				break;
		}
	}
}

static void add_time(struct idmap *by_site, uint32_t site, uint64_t ns)
{
	idmap_add(by_site, site, ns);
}

static void tally_path(struct choice *choice, const step_list *path)
{
	CLEANUP(idmap_clear) struct idmap known = { 0 };
	CLEANUP(idmap_clear) struct idmap unknown = { 0 };

	vec_foreach(step, path)
		if (step->stack && step->state != TRACE_RUNNABLE)
			add_time(step->doubt ? &unknown : &known,
				 site_of(choice->graph->sites, step->stack), step->duration_ns);
	credit(choice, &known, ON_PATH);
	credit(choice, &unknown, IN_DOUBT);
}

/* Of the threads of the call's own process, and those that it has started. */
static void tally_neighbours(struct choice *choice)
{
	CLEANUP(idmap_clear) struct idmap by_site = { 0 };
	const struct trace_reader *reader = choice->graph->sites->source->reader;
	const struct subject *subject = choice->subject;

	vec_foreach(lane, &choice->graph->lanes) {
		if (lane->born_ns < subject->start_ns &&
		    process_of(reader, lane->thread)->pid !=
			    process_of(reader, subject->thread)->pid)
			continue;
		for (size_t i = graph_find_sample(lane, subject->start_ns);
		     i < lane->samples.count && lane->samples.items[i].time_ns <= subject->end_ns;
		     i++)
			add_time(&by_site,
				 site_of(choice->graph->sites, lane->samples.items[i].stack),
				 lane->samples.items[i].weight_ns);
	}
	credit(choice, &by_site, BUSY);
}

static int compare_candidates(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(b->ns[ON_PATH], a->ns[ON_PATH]) ?: COMPARE(b->ns[BUSY], a->ns[BUSY]) ?:
		COMPARE(b->depth, a->depth) ?: COMPARE(a->name, b->name);
}

static struct predictions choose(struct choice *choice)
{
	uint64_t least_ns = MAX((choice->subject->end_ns - choice->subject->start_ns) / LEAST_SHARE,
				MAX(LEAST_PERIODS * choice->graph->period_ns, 1));
	struct predictions chosen = { 0 };
	size_t off_path = 0, chain = 0;
	uint64_t last_ns = 0;

	vec_foreach(candidate, &choice->candidates) {
		if (candidate->ns[IN_DOUBT] >= least_ns)
			candidate->ns[ON_PATH] = candidate->ns[BUSY] = 0;
		else if (candidate->ns[ON_PATH] < least_ns)
			candidate->ns[ON_PATH] = 0;
	}
	vec_sort(&choice->candidates, compare_candidates);
	vec_foreach(candidate, &choice->candidates) {
		uint64_t ns = candidate->ns[ON_PATH] ?: candidate->ns[BUSY];

		chain = ns == last_ns ? chain + 1 : 0;
		last_ns = ns;
		if (ns < least_ns || chain >= CHAIN_MAX ||
		    (candidate->ns[ON_PATH] ? chosen.count >= PREDICTIONS_MAX - OFF_PATH_MAX
					    : off_path++ >= OFF_PATH_MAX))
			continue;
		chosen.items[chosen.count++] =
			(struct prediction){ candidate->name, candidate->ns[ON_PATH], 0 };
	}
	return chosen;
}

/* By insertion, which keeps equal ones in their order. */
static void sort_by_saving(struct predictions *predictions)
{
	for (size_t i = 1; i < predictions->count; i++) {
		struct prediction moved = predictions->items[i];
		size_t to = i;

		for (; to && predictions->items[to - 1].saved_ns < moved.saved_ns; to--)
			predictions->items[to] = predictions->items[to - 1];
		predictions->items[to] = moved;
	}
}

struct predictions predict(struct graph *graph, const struct subject *subject,
			   const step_list *path)
{
	struct choice choice = { .graph = graph, .subject = subject };
	struct predictions predictions;
	uint64_t unknown_ns = 0;

	tally_path(&choice, path);
	vec_foreach(step, path)
		unknown_ns += step->doubt ? step->duration_ns : 0;
	/* What ran during an unknown step would pass for being off the path. */
	if (unknown_ns <= (subject->end_ns - subject->start_ns) / UNKNOWN_SHARE)
		tally_neighbours(&choice);
	predictions = choose(&choice);
	vec_free(&choice.candidates);
	if (predictions.count)
		replay(graph, subject, &predictions);
	sort_by_saving(&predictions);
	return predictions;
}
