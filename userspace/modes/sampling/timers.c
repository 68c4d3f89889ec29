#include "modes/sampling/timers.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "bpf/abi/events_wall.h"
#include "modes/sampling/thread_timers.h"
#include "target/cpu_events.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/sysinfo.h>

#define RATE_LIMIT_PATH "/proc/sys/kernel/perf_event_max_sample_rate"
#define TICKS_A_PERIOD 16
#define TICK_MIN_NS (125 * NS_PER_US)
#define TICK_MIN_SYSTEM_CALLS 500
/* Each move to the threads costs them a part of a period, so it takes this much calm first. */
#define CALM_PERIODS 250
#define CALM_MIN_NS (250 * NS_PER_MS)
/* These keep the opening and the reviewing of many threads' timers under 1% of a CPU. */
#define CALM_A_THREAD_NS (5 * NS_PER_MS)
#define REVIEW_A_THREAD_NS (2 * NS_PER_MS)
#define REVIEW_MIN_NS (90 * NS_PER_MS)
/* After the threads have proved too many, or too restless. */
#define RETRY_NS (30 * NS_PER_SEC)

enum placement {
	ON_NOTHING,
	ON_CPUS,
	ON_THREADS,
};

struct timers {
	const struct mode_host *host;
	enum placement placement;
	struct cpu_events on_cpus;
	struct thread_timers on_threads;
	bool is_opening, all_opened; /* `on_threads` is another thread's while it opens them */
	uint64_t turnover;	     /* pipeline_turnover(), as last seen */
	uint64_t follow_ns;	     /* when to move to the threads */
	uint64_t reviewed_ns;
	size_t thread_count; /* at the last opening */
};

static uint64_t rate_limit(void)
{
	AUTO_FREE char *text = NULL;

	if (read_file_at(AT_FDCWD, RATE_LIMIT_PATH, 64, &text, NULL) < 0)
		return UINT32_MAX;
	return strtoul(text, NULL, 10);
}

int timers_check_frequency(uint32_t frequency, struct error *error)
{
	uint64_t limit = rate_limit();

	if (frequency <= limit)
		return 0;
	return error_set(error, ERANGE,
			 "the kernel allows %lu samples a second; lower --frequency, or raise "
			 "kernel.perf_event_max_sample_rate",
			 limit);
}

static int set_program(void *context, int cpu, int fd, struct error *error)
{
	struct timers *timers = context;

	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, timers->on_threads.program) < 0)
		return error_set(error, errno, "cannot attach to the timer of CPU %d: %m", cpu);
	return 0;
}

/* At random, so that a target that runs a little on each of many CPUs has its chance too. */
static int set_phases(int map, uint64_t period_ns)
{
	int cpus = libbpf_num_possible_cpus();
	AUTO_FREE struct timer_phase *phases = xcalloc(cpus, sizeof(*phases));

	for (int cpu = 0; cpu < cpus; cpu++)
		phases[cpu] = (struct timer_phase){ period_ns, arc4random_uniform(period_ns) };
	return bpf_map_update_elem(map, &(uint32_t){ 0 }, phases, BPF_ANY);
}

int timers_new(const struct mode_host *host, struct timer_program program, struct timers **out,
	       struct error *error)
{
	uint64_t period_ns = NS_PER_SEC / host->options->frequency;
	struct perf_event_attr attr = { .type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_CPU_CLOCK,
					.sample_period = period_ns,
					.exclude_idle = 1 };
	struct timers *timers;

	if (set_phases(program.phases_fd, period_ns) < 0)
		return error_set(error, errno, "cannot set the sampling period: %m");
	timers = *out = xmalloc(sizeof(*timers));
	*timers = (struct timers){
		.host = host,
		.on_cpus = { attr, "the sampling timer", set_program, .context = timers },
		.on_threads = { attr, .program = program.fd,
				.with_children =
					host->target->children || host->target->by_cgroup },
	};
	return 0;
}

void timers_free(struct timers *timers)
{
	if (timers)
		timers_stop(timers);
	free(timers);
}

/* Whether a thread has come or gone since the last call. If so, the calm starts anew. */
static bool notice_turnover(struct timers *timers)
{
	uint64_t turnover = pipeline_turnover(timers->host->pipeline);
	uint64_t calm_ns = MAX(CALM_MIN_NS, CALM_PERIODS * timers->on_cpus.attr.sample_period) +
			   timers->thread_count * CALM_A_THREAD_NS;

	if (turnover == timers->turnover)
		return false;
	timers->turnover = turnover;
	timers->follow_ns = MAX(timers->follow_ns, clock_now() + calm_ns);
	return true;
}

/* On a slow machine, such as an emulated one, quick ticks would leave a thread no time to run. */
static uint64_t shortest_tick(void)
{
	uint64_t call_ns = NS_PER_SEC, limit = rate_limit() ?: 1;

	for (int i = 0; i < 16; i++) {
		uint64_t before_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
		uint64_t took_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - before_ns;

		call_ns = MIN(call_ns, took_ns);
	}
	return MAX(MAX(TICK_MIN_NS, TICK_MIN_SYSTEM_CALLS * call_ns), 2 * NS_PER_SEC / limit);
}

static void open_on_threads(void *context)
{
	struct timers *timers = context;
	uint64_t period_ns = timers->on_threads.attr.sample_period;
	uint64_t shortest_ns = shortest_tick();
	AUTO_VEC pid_list pids = { 0 };

	timers->on_threads.tick_ns = MIN(period_ns, MAX(period_ns / TICKS_A_PERIOD, shortest_ns));
	pipeline_list_targets(timers->host->pipeline, &pids);
	timers->all_opened = thread_timers_open(&timers->on_threads, &pids);
}

static void move_to_threads(void *context)
{
	struct timers *timers = context;

	timers->is_opening = false;
	timers->thread_count = timers->on_threads.threads.count;
	if (!timers->all_opened)
		timers->follow_ns = clock_now() + RETRY_NS;
	notice_turnover(timers);
	if (clock_now() < timers->follow_ns || timers->placement != ON_CPUS) {
		thread_timers_close(&timers->on_threads);
		return;
	}
	thread_timers_enable(&timers->on_threads);
	cpu_events_close(&timers->on_cpus);
	timers->placement = ON_THREADS;
	timers->reviewed_ns = clock_now();
}

static int move_to_cpus(struct timers *timers, struct error *error)
{
	int r = cpu_events_update(&timers->on_cpus, error);

	if (!timers->is_opening)
		thread_timers_close(&timers->on_threads);
	timers->placement = ON_CPUS;
	return MIN(r, 0);
}

/* Whether the threads switch more often than the timers of all CPUs would fire. */
static bool are_restless(struct timers *timers)
{
	uint64_t elapsed_ns = clock_now() - timers->reviewed_ns;

	if (elapsed_ns < MAX(REVIEW_MIN_NS, timers->thread_count * REVIEW_A_THREAD_NS))
		return false;
	timers->reviewed_ns += elapsed_ns;
	if (thread_timers_review(&timers->on_threads) <=
	    get_nprocs() * elapsed_ns / timers->on_cpus.attr.sample_period)
		return false;
	timers->follow_ns = clock_now() + RETRY_NS;
	return true;
}

int timers_start(struct timers *timers, struct error *error)
{
	if (!timers->is_opening)
		timers->turnover = pipeline_turnover(timers->host->pipeline);
	/* A command's exec is about to disturb the calm. */
	if (timers->host->target->command_path)
		timers->follow_ns = MAX(timers->follow_ns, clock_now() + CALM_MIN_NS);
	return move_to_cpus(timers, error);
}

void timers_maintain(struct timers *timers)
{
	struct error error;

	if (timers->placement == ON_THREADS) {
		mode_wake_at_change(timers->host);
		if (!notice_turnover(timers) && !are_restless(timers))
			return;
	}
	if (move_to_cpus(timers, &error) < 0)
		notify(timers->host->notifier, "%s", error.text);
	if (timers->host->target->all || timers->is_opening || notice_turnover(timers) ||
	    clock_now() < timers->follow_ns)
		return;
	timers->is_opening = true;
	mode_offload(timers->host, open_on_threads, move_to_threads, timers);
}

void timers_stop(struct timers *timers)
{
	cpu_events_close(&timers->on_cpus);
	if (!timers->is_opening)
		thread_timers_close(&timers->on_threads);
	timers->placement = ON_NOTHING;
}
