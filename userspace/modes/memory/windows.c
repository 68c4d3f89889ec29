#include "modes/memory/windows.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "pipeline/wake_timer.h"
#include "probes/probe_cost.h"

#include "heap.skel.h"

#include <math.h>

/* The credit at the start, so that a program's start is seen whole. */
#define GRACE_NS (50.0 * NS_PER_MS)
/* Credit is saved up over at most this much of the targets' time. */
#define SAVING_NS (2.0 * NS_PER_SEC)
/* What a window may spend on allocations, on average, and then on frees alone. */
#define WINDOW_COST_NS (6.0 * NS_PER_MS)
#define TAIL_COST_NS (5.0 * NS_PER_MS)
#define SAMPLE_NS (30 * NS_PER_MS)
#define MARK_PERIOD_NS (200 * NS_PER_MS)
#define SHORTEST_STEP_NS NS_PER_MS
/* What each hit costs beyond its trap and what is timed, such as the caches that it spoils. */
#define PROGRAM_FACTOR 0.5
#define STEP_FACTOR 1.15 /* the usual step, against the fastest */
#define SHARE_FOR_POINTS 0.65

/* A process's counters at the last mark. */
struct reading {
	struct process *process;
	struct heap_meter meter;
	uint64_t time_ns, cpu_ns;
	double load; /* its recent CPU time, by the clock */
};

static void reading_free(struct reading *reading)
{
	process_unref(reading->process);
	free(reading);
}

void windows_clear(struct windows *windows)
{
	wake_timer_free(TAKE(windows->timer));
	idmap_foreach(entry, &windows->readings)
		reading_free(entry->pointer);
	idmap_clear(&windows->readings);
	work_clock_clear(&windows->clock);
}

/* Marks */

static void add_progress(struct windows *windows, struct reading *reading, struct watch_mark *mark)
{
	struct heap_meter meter = reading->meter;
	uint64_t cpu_ns = cpu_time_of(reading->process->pid);
	struct progress progress = { .wall_ns = (double)(mark->time_ns -
							 MIN(reading->time_ns, mark->time_ns)) };

	bpf_map__lookup_elem(windows->probes->skeleton->maps.meters, &reading->process->pid,
			     sizeof(pid_t), &meter, sizeof(meter), 0);
	/* One that has gone is taken to have worked to the end as it did before. */
	if (cpu_ns < MAX(reading->cpu_ns, 1))
		cpu_ns = reading->cpu_ns + (uint64_t)(reading->load * progress.wall_ns);
	progress.cpu_ns = (double)(cpu_ns - reading->cpu_ns);
	progress.cost_ns = (double)(meter.cost_ns - reading->meter.cost_ns);
	progress.ticks = (double)(meter.ticks - reading->meter.ticks);
	progress.frees = (double)(meter.frees - reading->meter.frees);
	vec_push(&mark->processes, { process_ref(reading->process), progress,
				     meter.missed != reading->meter.missed });
	if (progress.wall_ns >= SAMPLE_NS)
		reading->load = progress.cpu_ns / progress.wall_ns;
	reading->meter = meter;
	reading->cpu_ns = cpu_ns;
	reading->time_ns = mark->time_ns;
}

static void mark(struct windows *windows, enum watch watch)
{
	struct watch_mark mark = { .time_ns = clock_now(),
				   .points_changed = windows->points_changed,
				   .watch = watch };

	windows->load = 0;
	idmap_foreach(entry, &windows->readings) {
		struct reading *reading = entry->pointer;

		add_progress(windows, reading, &mark);
		windows->load += reading->load;
	}
	if (watch != windows->watch)
		windows->since_ns = mark.time_ns;
	windows->watch = watch;
	windows->marked_ns = mark.time_ns;
	windows->points_changed = false;
	windows->mark(windows->context, &mark);
}

void windows_catch_up(struct windows *windows)
{
	mark(windows, windows->watch);
}

void windows_changed(struct windows *windows, const struct target_change *change)
{
	struct reading *reading = idmap_get_pointer(&windows->readings, change->process->serial);
	struct watch_mark last = { .time_ns = change->time_ns, .watch = windows->watch };

	if (change->kind == CHANGE_PROCESS && !reading) {
		reading = xmalloc(sizeof(*reading));
		*reading = (struct reading){
			.process = process_ref(change->process),
			.time_ns = change->time_ns,
			.cpu_ns = change->parent ? 0 : cpu_time_of(change->process->pid),
			.load = 1,
		};
		idmap_set_pointer(&windows->readings, change->process->serial, reading);
	} else if (change->kind == CHANGE_EXIT && reading) {
		add_progress(windows, reading, &last);
		/* The sequencer is hurried only for what changes the account. */
		if (windows->count > 1 || windows->watch >= WATCH_FREES ||
		    last.processes.items->has_missed) {
			windows->mark(windows->context, &last);
		} else {
			process_unref(reading->process);
			vec_free(&last.processes);
		}
		bpf_map__delete_elem(windows->probes->skeleton->maps.meters, &change->process->pid,
				     sizeof(pid_t), 0);
		idmap_remove(&windows->readings, change->process->serial);
		reading_free(reading);
	}
}

/* The budget */

static void set_prices(struct windows *windows)
{
	struct heap_probes *probes = windows->probes;
	struct probe_costs costs = probe_costs_of_slow_machine;
	struct error error;

	if (probe_costs_measure(probes->prober, "heap_nothing", false, &costs, &error) < 0)
		notify(probes->host->notifier,
		       "--max-overhead goes by a slow machine's cost of probes, not this one's: %s",
		       error.text);
	probes->skeleton->bss->emulated_ns = (uint32_t)(costs.emulated * (1 + PROGRAM_FACTOR));
	probes->skeleton->bss->stepped_ns =
		(uint32_t)(costs.stepped * STEP_FACTOR + costs.emulated * PROGRAM_FACTOR);
	windows->is_priced = true;
}

static void book(struct windows *windows)
{
	uint64_t cost_ns =
		__atomic_load_n(&windows->probes->skeleton->bss->cost_ns, __ATOMIC_RELAXED);
	double spent = (double)(cost_ns - windows->cost_ns), taken;
	AUTO_VEC process_list processes = { 0 };
	uint64_t now_ns = clock_now();

	probe_tracker_list_processes(windows->probes->tracker, &processes);
	taken = (double)work_clock_advance(&windows->clock, &processes,
					   now_ns - windows->booked_ns);
	windows->credit_ns += windows->share * (taken - spent) - spent;
	windows->credit_ns = fmin(windows->credit_ns, fmax(GRACE_NS, windows->share * SAVING_NS));
	windows->cost_ns = cost_ns;
	windows->booked_ns = now_ns;
}

/* Putting probes in locks every process that maps their file, so that time is charged too. */
static void open_window(struct windows *windows)
{
	uint64_t start_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);

	heap_probes_set(windows->probes, GROUP_FREES, true);
	heap_probes_set(windows->probes, GROUP_ALLOCATIONS, true);
	windows->credit_ns -= 2.0 * (double)(clock_read(CLOCK_THREAD_CPUTIME_ID) - start_ns);
	/* All between the two marks must be recorded, however long this thread is held up. */
	windows->probes->skeleton->bss->window = ++windows->count;
	mark(windows, WATCH_SAMPLE);
}

static void close_window(struct windows *windows)
{
	mark(windows, WATCH_FREES);
	windows->probes->skeleton->bss->window = 0;
	heap_probes_set(windows->probes, GROUP_ALLOCATIONS, false);
	windows->tail_ns = windows->credit_ns - TAIL_COST_NS;
	/* At random, or windows could keep in step with something that the program does. */
	windows->wanted_ns = WINDOW_COST_NS * (0.5 + (double)(hash_u64(clock_now()) % 1000) / 1000);
}

static void step(struct windows *windows)
{
	bool is_open = windows->watch == WATCH_SAMPLE || windows->watch == WATCH_ALL;
	uint64_t lasted_ns = clock_now() - windows->since_ns;
	/* It has a least length, since what it cost to open may have used up the credit. */
	bool closes = is_open && windows->credit_ns < 0 && lasted_ns >= 2 * SHORTEST_STEP_NS;

	if (closes) {
		close_window(windows);
	} else if (windows->watch == WATCH_SAMPLE && lasted_ns >= SAMPLE_NS) {
		mark(windows, WATCH_ALL);
	} else if (!is_open && windows->credit_ns >= windows->wanted_ns &&
		   !prober_is_backed_up(windows->probes->prober)) {
		open_window(windows);
	} else if (windows->watch == WATCH_FREES && windows->credit_ns < windows->tail_ns) {
		mark(windows, WATCH_NOTHING);
		heap_probes_set(windows->probes, GROUP_FREES, false);
	}
	/* Between a window and the gap after it, so that a gap and the next window have the same.
	 */
	progress_points_adopt(windows->points, closes);
	windows->points_changed |= progress_points_review(
		windows->points, windows->share * SHARE_FOR_POINTS * fmax(windows->load, 1));
}

/* The soonest that the credit can call for the next step. */
static uint64_t time_to_next_step(const struct windows *windows, double busy_cpus)
{
	double wait_ns = windows->credit_ns;

	if (windows->watch == WATCH_NOTHING)
		wait_ns = (windows->wanted_ns - windows->credit_ns) / windows->share;
	else if (windows->watch == WATCH_FREES)
		wait_ns -= windows->tail_ns;
	wait_ns /= fmax(busy_cpus, 1);
	if (windows->watch == WATCH_SAMPLE)
		wait_ns = fmin(wait_ns,
			       (double)SAMPLE_NS - (double)(clock_now() - windows->since_ns));
	return (uint64_t)fmax(wait_ns, SHORTEST_STEP_NS);
}

void windows_maintain(struct windows *windows)
{
	uint64_t period_ns = clock_now() - windows->booked_ns;

	if (windows->share && period_ns >= SHORTEST_STEP_NS / 2) {
		book(windows);
		step(windows);
		/* CPU time moves in ticks, which a short period cannot resolve. */
		wake_timer_set(
			windows->timer,
			clock_now() + time_to_next_step(windows,
							(double)windows->clock.running_ns /
								(double)MAX(period_ns, SAMPLE_NS)));
	}
	if (clock_now() >= windows->marked_ns + MARK_PERIOD_NS)
		windows_catch_up(windows);
}

int windows_start(struct windows *windows, struct error *error)
{
	int result = 0;

	if (windows->watch != WATCH_PAUSED)
		return 0;
	if (windows->share && !windows->is_priced) {
		set_prices(windows);
		result = wake_timer_new(windows->probes->host, &windows->timer, error);
	}
	open_window(windows);
	work_clock_clear(&windows->clock);
	windows->booked_ns = clock_now();
	windows->credit_ns = windows->count == 1 ? GRACE_NS : WINDOW_COST_NS;
	return result;
}

void windows_stop(struct windows *windows)
{
	windows->probes->skeleton->bss->window = 0;
	mark(windows, WATCH_PAUSED);
}
