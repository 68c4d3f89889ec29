#include "analysis/explain/graph.h"

#include "analysis/identity.h"

/* A thread that waits again so soon after a timeout, in the same place, has only checked. */
#define RETRY_NS NS_PER_MS

struct reading {
	struct graph *graph;
	const span_list *windows;
	size_t records;
	bool has_waits, has_blocked_samples;
};

uint32_t graph_lane_of(struct graph *graph, uint32_t thread)
{
	uint32_t *lane;
	uint64_t key;

	vec_extend(&graph->lane_of_thread, (size_t)thread + 1);
	lane = &graph->lane_of_thread.items[thread];
	if (*lane || !thread)
		return *lane;
	key = thread_key(graph->sites->source->reader, thread);
	*lane = idmap_get(&graph->lane_by_key, key);
	if (!*lane) {
		*lane = graph->lanes.count;
		idmap_set(&graph->lane_by_key, key, *lane);
		vec_push(&graph->lanes, { .thread = thread });
	}
	return *lane;
}

static uint32_t futex_of(struct graph *graph, const struct trace_event *event)
{
	const struct trace_wait *wait = &event->wait;
	uint64_t key = futex_key(graph->sites->source->reader, event->thread, wait->futex,
				 wait->flags & WAIT_SHARED_FUTEX);
	uint32_t id = idmap_get(&graph->futex_by_key, key);

	if (!id) {
		id = graph->futexes.count;
		idmap_set(&graph->futex_by_key, key, id);
		vec_push(&graph->futexes, { .address = wait->futex });
	}
	graph->futexes.items[id].is_lock |= site_roles(graph->sites, wait->stack) & ROLE_LOCKS;
	graph->futexes.items[id].is_gil |= site_roles(graph->sites, wait->stack) & ROLE_NEEDS_GIL;
	return id;
}

static uint32_t outsider_of(struct graph *graph, const struct trace_wait *wait)
{
	struct graph_outsider outsider = { .tid = wait->outsider_tid };

	snprintf(outsider.name, sizeof(outsider.name), "%s", wait->outsider);
	return intern_add(&graph->outsiders, &outsider, sizeof(outsider));
}

const struct graph_outsider *graph_outsider(const struct graph *graph, uint32_t id)
{
	return intern_data(&graph->outsiders, id);
}

/* The index of the first item of a sorted vector whose `member` is at least `value`. */
#define LOWER_BOUND(vec, member, value)                             \
	({                                                          \
		size_t low_ = 0, high_ = (vec)->count;              \
                                                                    \
		while (low_ < high_) {                              \
			size_t middle_ = (low_ + high_) / 2;        \
                                                                    \
			if ((vec)->items[middle_].member < (value)) \
				low_ = middle_ + 1;                 \
			else                                        \
				high_ = middle_;                    \
		}                                                   \
		low_;                                               \
	})

size_t graph_find_wait(const struct graph_lane *lane, uint64_t time_ns)
{
	return LOWER_BOUND(&lane->waits, end_ns, time_ns);
}

size_t graph_find_sample(const struct graph_lane *lane, uint64_t time_ns)
{
	return LOWER_BOUND(&lane->samples, time_ns, time_ns);
}

static bool is_wanted(const span_list *windows, uint64_t start_ns, uint64_t end_ns)
{
	size_t first = LOWER_BOUND(windows, end_ns, start_ns);

	return first < windows->count && windows->items[first].start_ns <= end_ns;
}

static void add_wait(struct reading *reading, const struct trace_event *event)
{
	struct graph *graph = reading->graph;
	const struct trace_wait *from = &event->wait;
	struct graph_wait wait = { .end_ns = event->time_ns,
				   .thread = event->thread,
				   .stack = from->stack,
				   .waker_stack = from->waker_stack,
				   .cause = from->cause < WAIT_CAUSE_COUNT ? from->cause
									   : WAIT_UNKNOWN,
				   .state = MIN(from->state, TRACE_RUNNABLE) ?: TRACE_SLEEPING,
				   .flags = from->flags };
	uint32_t lane;

	wait.since_ns = wait.end_ns - MIN(from->duration_ns, wait.end_ns);
	wait.woken_ns = wait.end_ns - MIN(from->runnable_ns, wait.end_ns - wait.since_ns);
	wait.run_ns = wait.since_ns - MIN(from->before_ns, wait.since_ns);
	if (!is_wanted(reading->windows, wait.run_ns, wait.end_ns))
		return;
	wait.skipped_ns = MIN(from->skipped_ns, wait.since_ns - wait.run_ns);
	wait.queued_ns = MIN(from->queued_ns, wait.woken_ns - wait.since_ns);
	wait.waker = graph_lane_of(graph, from->waker);
	wait.futex = from->futex ? futex_of(graph, event) : 0;
	wait.outsider = *from->outsider ? outsider_of(graph, from) : 0;
	lane = graph_lane_of(graph, event->thread);
	vec_push(&graph->lanes.items[lane].waits, wait);
	reading->records++;
}

static void add_sample(struct reading *reading, const struct trace_event *event)
{
	struct graph *graph = reading->graph;
	uint64_t period_ns = MIN(source_sample_period(graph->sites->source), NS_PER_SEC);
	uint32_t lane;

	graph->period_ns = MAX(graph->period_ns, period_ns);
	if (!is_wanted(reading->windows, event->time_ns, event->time_ns))
		return;
	lane = graph_lane_of(graph, event->thread);
	vec_push(&graph->lanes.items[lane].samples,
		 { event->time_ns, (event->sample.extra_periods + UINT64_C(1)) * period_ns,
		   event->thread, event->sample.stack });
	reading->records++;
}

static int compare_waits(const void *left, const void *right)
{
	const struct graph_wait *a = left, *b = right;

	return COMPARE(a->since_ns, b->since_ns) ?: COMPARE(b->end_ns, a->end_ns);
}

static int compare_samples(const void *left, const void *right)
{
	const struct graph_sample *a = left, *b = right;

	return COMPARE(a->time_ns, b->time_ns);
}

/* A wait that went on at a flush or a rotation comes again, longer. */
static void put_in_order(struct graph_lane *lane)
{
	struct graph_wait *waits = lane->waits.items;
	bool is_in_order = true;
	size_t kept = 0;

	vec_sort(&lane->samples, compare_samples);
	for (size_t i = 1; i < lane->waits.count; i++)
		is_in_order &= waits[i].since_ns >= waits[i - 1].end_ns;
	if (!is_in_order)
		vec_sort(&lane->waits, compare_waits);
	vec_foreach(wait, &lane->waits) {
		if (kept && wait->since_ns < waits[kept - 1].end_ns)
			continue;
		wait->run_ns = kept ? MAX(wait->run_ns, waits[kept - 1].end_ns) : wait->run_ns;
		waits[kept++] = *wait;
	}
	lane->waits.count = kept;
}

static bool is_retried_by(struct graph *graph, const struct graph_wait *wait,
			  const struct graph_wait *next)
{
	if (wait->cause != WAIT_TIMER || !next->waker || next->since_ns - wait->end_ns >= RETRY_NS)
		return false;
	if (wait->futex)
		return wait->futex == next->futex;
	return wait->flags & WAIT_IN_POLL && wait->stack &&
	       site_of(graph->sites, wait->stack) == site_of(graph->sites, next->stack);
}

static void join_retries(struct graph *graph, struct graph_lane *lane)
{
	const struct graph_wait *next = NULL;

	for (size_t i = lane->waits.count; i--;) {
		struct graph_wait *wait = &lane->waits.items[i];

		if (wait->cause == WAIT_PREEMPTED)
			continue;
		if (next && is_retried_by(graph, wait, next)) {
			wait->is_retried = true;
			wait->waker = next->waker;
			wait->cause = next->cause;
		}
		next = wait;
	}
}

static void study_lane(struct graph *graph, struct graph_lane *lane)
{
	uint32_t started_by = 0, client = 0;

	put_in_order(lane);
	join_retries(graph, lane);
	vec_foreach(wait, &lane->waits) {
		bool is_lock = graph_waits_for_lock(graph, wait);

		if (wait->cause == WAIT_BORN)
			lane->born_ns = wait->since_ns;
		if (is_lock && wait->waker && !wait->is_retried)
			vec_push(&graph->futexes.items[wait->futex].releases, wait);
		else if (!is_lock && (wait->waker || wait->flags & WAIT_IN_POLL))
			started_by = wait->waker;
		wait->started_by = started_by;
		if (wait->cause == WAIT_SOCKET && wait->flags & WAIT_IN_POLL && wait->waker) {
			lane->multiplexes |= client && client != wait->waker;
			client = wait->waker;
		}
	}
}

static int compare_releases(const void *left, const void *right)
{
	const struct graph_wait *const *a = left, *const *b = right;

	return COMPARE((*a)->woken_ns, (*b)->woken_ns);
}

static int compare_starts(const void *left, const void *right)
{
	const struct trace_span *a = left, *b = right;

	return COMPARE(a->start_ns, b->start_ns);
}

/* With their ends in order too, the first that ends after a time is the first that can hold it. */
static void sort_windows(span_list *windows)
{
	vec_sort(windows, compare_starts);
	for (size_t i = 1; i < windows->count; i++)
		windows->items[i].end_ns =
			MAX(windows->items[i].end_ns, windows->items[i - 1].end_ns);
}

/* A short trace by the wall clock may have no wait at all. Older releases recorded only samples. */
static bool was_recorded_with_waits(const struct reading *reading)
{
	const char *options =
		trace_reader_header(reading->graph->sites->source->reader, 0)->options;

	return reading->has_waits ||
	       (!reading->has_blocked_samples &&
		(strstr(options, "--explain") || strstr(options, "--clock wall")));
}

bool graph_is_possible(const struct source *source)
{
	return source_modes(source) & MODE_BIT(MODE_SAMPLING);
}

int graph_read(struct graph *graph, span_list *windows, struct error *error)
{
	struct reading reading = { .graph = graph, .windows = windows };
	struct source *source = graph->sites->source;
	struct trace_event event;
	int r;

	vec_extend(&graph->lanes, 1);
	vec_extend(&graph->futexes, 1);
	sort_windows(windows);
	graph->period_ns =
		MIN(trace_reader_header(source->reader, 0)->sample_period_ns, NS_PER_SEC);
	source_begin(source, MODE_BIT(MODE_SAMPLING));
	while ((r = source_next_unfiltered(source, &event, error)) > 0) {
		bool is_sample = event.kind == TRACE_SAMPLE;

		reading.has_waits |= event.kind == TRACE_WAIT;
		reading.has_blocked_samples |= is_sample && event.sample.state != TRACE_RUNNING;
		if (event.thread && event.kind == TRACE_WAIT)
			add_wait(&reading, &event);
		else if (event.thread && is_sample && event.sample.state == TRACE_RUNNING)
			add_sample(&reading, &event);
		if (reading.records > GRAPH_MAX_RECORDS)
			return error_set(
				error, E2BIG,
				"that takes more than %d million waits and samples; choose "
				"fewer calls, or a shorter time with --from and --to",
				GRAPH_MAX_RECORDS / 1000000);
	}
	if (r < 0)
		return r;
	if (!was_recorded_with_waits(&reading))
		return error_set(error, ENODATA, "the trace does not say who woke whom");
	graph->start_ns = trace_reader_summary(source->reader)->start_ns;
	vec_foreach(lane, &graph->lanes)
		study_lane(graph, lane);
	vec_foreach(futex, &graph->futexes)
		vec_sort(&futex->releases, compare_releases);
	return 0;
}

void graph_clear(struct graph *graph)
{
	vec_foreach(lane, &graph->lanes) {
		vec_free(&lane->waits);
		vec_free(&lane->samples);
	}
	vec_foreach(futex, &graph->futexes)
		vec_free(&futex->releases);
	vec_free(&graph->lanes);
	vec_free(&graph->futexes);
	idmap_clear(&graph->lane_by_key);
	idmap_clear(&graph->futex_by_key);
	vec_free(&graph->lane_of_thread);
	intern_clear(&graph->outsiders);
}
