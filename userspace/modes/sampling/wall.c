#include "modes/sampling/wall.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "modes/sampling/waits.h"
#include "pipeline/kernel_types.h"
#include "pipeline/task_iterator.h"
#include "target/cpu_events.h"

#include "sleepers.skel.h"
#include "wall.skel.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

/* Rounds of the sleepers are this far apart, or more, so that they take 1/ROUND_SHARE of a CPU. */
#define ROUND_NS (200 * NS_PER_MS)
#define ROUND_MAX_NS (5 * NS_PER_SEC)
#define ROUND_SHARE 200
#define SHIPPED_PER_TICK 128
/* Stacks of waits for one CPU and second: this many, or so many for each timer sample if more. */
#define BUDGET_MIN 2000
#define BUDGET_PER_SAMPLE 4
/* About what each costs, here and in the kernel, and the parts of --max-overhead that they get. */
#define EDGE_NS 4000
#define EDGE_SHARE 0.2
#define STACK_NS 25000
#define STACK_SHARE 0.025
#define DOORBELL_PAGES 2

struct wall {
	const struct mode_host *host;
	struct wall_bpf *switches;
	struct sleepers_bpf *sleepers;
	struct wall_settings settings;
	struct cpu_events doorbells;
	VEC(void *) doorbell_pages; /* by CPU */
	uint64_t generation;	    /* of the writer, for the stacks that `waits` has */
	bool attached;

	int round_fd; /* -1 between rounds */
	uint64_t round_start_ns, round_cpu_ns, next_round_ns;

	/* The sequencer's. */
	struct waits waits;
	uint64_t trusted_ns; /* a wait that has not been reported since is over */
};

/* Mapped read-only, the event's buffer is overwritten and never fills up. */
static int open_doorbell(void *context, int cpu, int fd, struct error *error)
{
	struct wall *wall = context;
	void *pages =
		mmap(NULL, (size_t)DOORBELL_PAGES * getpagesize(), PROT_READ, MAP_SHARED, fd, 0);

	vec_extend(&wall->doorbell_pages, (size_t)cpu + 1);
	if (pages != MAP_FAILED &&
	    bpf_map_update_elem(bpf_map__fd(wall->switches->maps.doorbells), &cpu, &fd, 0) == 0) {
		wall->doorbell_pages.items[cpu] = pages;
		return 0;
	}
	int r = error_set(error, errno,
			  "cannot set up the wall clock on CPU %d: %m; raise "
			  "kernel.perf_event_mlock_kb",
			  cpu);

	if (pages != MAP_FAILED)
		munmap(pages, (size_t)DOORBELL_PAGES * getpagesize());
	return r;
}

static void close_doorbell(void *context, int cpu)
{
	struct wall *wall = context;

	bpf_map_delete_elem(bpf_map__fd(wall->switches->maps.doorbells), &cpu);
	munmap(TAKE(wall->doorbell_pages.items[cpu]), (size_t)DOORBELL_PAGES * getpagesize());
}

static int load(struct wall *wall, struct error *error)
{
	struct pipeline *pipeline = wall->host->pipeline;
	int r;

	wall->switches = wall_bpf__open_opts(kernel_types_options());
	wall->sleepers = wall->switches ? sleepers_bpf__open_opts(kernel_types_options()) : NULL;
	if (!wall->sleepers)
		return error_set(error, errno, "cannot open the wall clock's programs: %m");
	r = pipeline_load(pipeline, wall->switches->obj, "the wall clock's programs", error);
	if (r < 0)
		return r;
	r = bpf_map__reuse_fd(wall->sleepers->maps.wall_threads,
			      bpf_map__fd(wall->switches->maps.wall_threads));
	if (r < 0)
		return error_set(error, r, "cannot share the wall clock's map: %m");
	return pipeline_load(pipeline, wall->sleepers->obj, "the wall clock's task iterator",
			     error);
}

static void set_budgets(const struct capture_options *options, uint32_t *budgets)
{
	uint32_t per_second = MAX(BUDGET_MIN, BUDGET_PER_SAMPLE * options->frequency);
	double allowed_ns = options->max_overhead / 100 * WALL_WINDOW_NS;

	budgets[RATION_SAMPLES] = per_second / (NS_PER_SEC / WALL_WINDOW_NS);
	if (!options->keeps_short_waits) {
		budgets[RATION_WAKERS] = budgets[RATION_EDGES] = budgets[RATION_SAMPLES];
		return;
	}
	budgets[RATION_EDGES] = allowed_ns ? 1 + allowed_ns * EDGE_SHARE / EDGE_NS : UINT32_MAX;
	budgets[RATION_STACKS] = allowed_ns ? 1 + allowed_ns * STACK_SHARE / STACK_NS : UINT32_MAX;
	budgets[RATION_WAKERS] = budgets[RATION_STACKS];
	if (options->explain)
		budgets[RATION_SAMPLES] = MIN(budgets[RATION_SAMPLES], budgets[RATION_STACKS]);
}

int wall_new(const struct mode_host *host, struct wall **out, struct error *error)
{
	struct wall *wall = xcalloc(1, sizeof(*wall));
	int r;

	wall->host = host;
	wall->round_fd = -1;
	wall->waits =
		(struct waits){ .host = host, .period_ns = NS_PER_SEC / host->options->frequency };
	wall->settings =
		(struct wall_settings){ .period_ns = wall->waits.period_ns,
					.keeps_short_waits = host->options->keeps_short_waits };
	set_budgets(host->options, wall->settings.budgets);
	wall->doorbells = (struct cpu_events){
		.attr = { .type = PERF_TYPE_SOFTWARE,
			  .config = PERF_COUNT_SW_BPF_OUTPUT,
			  .sample_type = PERF_SAMPLE_RAW,
			  .sample_period = 1,
			  .wakeup_events = 1 },
		.what = "the wall clock's event",
		.opened = open_doorbell,
		.closing = close_doorbell,
		.context = wall,
	};
	r = load(wall, error);
	if (r < 0) {
		wall_free(wall);
		return r;
	}
	*out = wall;
	return 0;
}

void wall_free(struct wall *wall)
{
	if (!wall)
		return;
	closep(&wall->round_fd);
	cpu_events_close(&wall->doorbells);
	vec_free(&wall->doorbell_pages);
	sleepers_bpf__destroy(wall->sleepers);
	wall_bpf__destroy(wall->switches);
	waits_clear(&wall->waits);
	free(wall);
}

struct timer_program wall_timer_program(const struct wall *wall)
{
	return (struct timer_program){ bpf_program__fd(wall->switches->progs.tracectl_sample),
				       bpf_map__fd(wall->switches->maps.timer_phases) };
}

static int send_settings(const struct wall *wall, const struct bpf_map *variables)
{
	return bpf_map__update_elem(variables, &(uint32_t){ 0 }, sizeof(uint32_t), &wall->settings,
				    sizeof(wall->settings), BPF_ANY);
}

static int allow_shipping(struct wall *wall, int64_t stacks)
{
	wall->settings.ship_budget = stacks;
	return send_settings(wall, wall->sleepers->maps.bss);
}

static int begin_round(struct wall *wall, bool settle)
{
	uint64_t generation = trace_writer_generation(wall->host->writer);
	struct wall_settings *settings = &wall->settings;

	settings->stack_epoch += generation != wall->generation;
	settings->settle = settle;
	wall->generation = generation;
	wall->round_start_ns = clock_now();
	wall->round_cpu_ns = 0;
	closep(&wall->round_fd);
	wall->round_fd = task_iterator_begin(wall->sleepers->links.tracectl_sleeper);
	return MIN(wall->round_fd, 0);
}

/* Has every wait reported up to now. */
static int settle(struct wall *wall, struct error *error)
{
	int r = begin_round(wall, true) ?: allow_shipping(wall, INT64_MAX);

	if (r == 0)
		r = task_iterator_finish(wall->round_fd, wall->host->pipeline);
	closep(&wall->round_fd);
	if (r < 0)
		return error_set(error, r, "cannot look at the threads that are waiting: %m");
	return 0;
}

struct trust_change {
	struct wall *wall;
	uint64_t trusted_ns;
	bool after_round;
};

static void change_trust(void *context)
{
	AUTO_FREE struct trust_change *change = context;

	/* A round behind, since the report of an end may be on its way. */
	if (change->after_round)
		waits_expire(&change->wall->waits, change->wall->trusted_ns);
	change->wall->trusted_ns = change->trusted_ns;
}

static void trust_reports_since(struct wall *wall, uint64_t time_ns, bool after_round)
{
	struct trust_change change = { wall, time_ns, after_round };

	mode_post(wall->host, change_trust, xmemdup(&change, sizeof(change)));
}

int wall_attach(struct wall *wall, struct error *error)
{
	int r = cpu_events_update(&wall->doorbells, error);

	if (r < 0)
		return r;
	wall->settings.epoch++;
	r = send_settings(wall, wall->switches->maps.bss) ?: wall_bpf__attach(wall->switches) ?: sleepers_bpf__attach(wall->sleepers);
	if (r < 0)
		return error_set(
			error, r,
			"cannot attach to the scheduler's tracepoints: %m; use --clock cpu");
	wall->attached = true;
	trust_reports_since(wall, clock_now(), false);
	return settle(wall, error);
}

void wall_decode_wait(struct wall *wall, const struct event_header *event, size_t size)
{
	if (size >= sizeof(struct event_wait))
		waits_decode(&wall->waits, (const struct event_wait *)event, size);
}

static void continue_round(struct wall *wall)
{
	uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
	int r = allow_shipping(wall, SHIPPED_PER_TICK) ?: task_iterator_continue(wall->round_fd);

	wall->round_cpu_ns += clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
	if (r == -EAGAIN)
		return;
	closep(&wall->round_fd);
	wall->next_round_ns =
		clock_now() + MIN(MAX(ROUND_NS, wall->round_cpu_ns * ROUND_SHARE), ROUND_MAX_NS);
	if (r == 0)
		trust_reports_since(wall, wall->round_start_ns, true);
}

void wall_maintain(struct wall *wall)
{
	struct error error;

	if (cpu_events_update(&wall->doorbells, &error) < 0)
		notify(wall->host->notifier, "%s", error.text);
	if (wall->round_fd < 0 && clock_now() >= wall->next_round_ns)
		begin_round(wall, false);
	if (wall->round_fd >= 0)
		continue_round(wall);
}

void wall_catch_up(struct wall *wall)
{
	struct error error;

	if (settle(wall, &error) < 0)
		notify(wall->host->notifier, "%s", error.text);
}

void wall_detach(struct wall *wall)
{
	if (wall->attached)
		wall_catch_up(wall);
	wall->attached = false;
	trust_reports_since(wall, UINT64_MAX, false);
	sleepers_bpf__detach(wall->sleepers);
	wall_bpf__detach(wall->switches);
	cpu_events_close(&wall->doorbells);
}

void wall_summarize(struct wall *wall, uint64_t now_ns)
{
	waits_extend(&wall->waits, wall->trusted_ns, now_ns);
}
