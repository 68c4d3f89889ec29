/*
 * Replays the samples of a saved capture (see tests/replay) as those of a large machine, on which
 * each CPU runs a thread of one of many copies of the saved process.
 *
 * replay_samples paced FILE CPUS SECONDS
 *     Each CPU gives 999 samples a second to a whole capture that is confined to one core. Prints
 *     the samples offered, the samples in the trace and the capture's CPU time in nanoseconds.
 * replay_samples workers FILE COUNT SAMPLES
 *     That many workers resolve that many samples' stacks. Prints the nanoseconds that it took.
 */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "pipeline/workers.h"
#include "tests/replay/replay.h"
#include "tests/unit/fake_ring.h"

#include <err.h>
#include <inttypes.h>
#include <sched.h>

#define FIRST_PID 4000000
#define THREADS_PER_PROCESS 4
#define FREQUENCY 999
/* A collection has from each CPU the quarter of a ring at which a drainer takes it. */
#define COLLECTED_RINGS 256
#define COLLECTED_BYTES (256 << 10)

typedef VEC(struct work_item) item_list;

static VEC(const struct saved_head *) samples, changes;

/* Leaves out the exit, and the samples from before the last mapping, whose stacks would not fit. */
static void split(const struct recording *recording)
{
	vec_foreach(entry, &recording->entries) {
		const struct saved_change *change = (const void *)(*entry + 1);

		if (!(*entry)->is_change) {
			vec_push(&samples, *entry);
		} else if (change->kind != CHANGE_EXIT && change->kind != CHANGE_THREAD_EXIT) {
			vec_push(&changes, *entry);
			samples.count = 0;
		}
	}
	if (!samples.count)
		errx(1, "the recording has no samples");
}

static void move_to_cpu(int cpu)
{
	cpu_set_t set;

	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set) < 0)
		err(1, "cannot run on CPU %d", cpu);
}

static pid_t pid_on(size_t cpu)
{
	return FIRST_PID + cpu - cpu % THREADS_PER_PROCESS;
}

static void start_processes(size_t cpus)
{
	for (size_t cpu = 0; cpu < cpus; cpu += THREADS_PER_PROCESS)
		vec_foreach(change, &changes)
			replay_change(*change, pid_on(cpu), pid_on(cpu));
	((struct saved_change *)(vec_last(&changes) + 1))->kind = CHANGE_THREAD;
	for (size_t cpu = 0; cpu < cpus; cpu++)
		replay_change(vec_last(&changes), pid_on(cpu), FIRST_PID + cpu);
}

static uint64_t others_cpu_time(void)
{
	return clock_read(CLOCK_PROCESS_CPUTIME_ID) - clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static void paced(size_t cpus, size_t seconds)
{
	struct capture_status status;
	struct capture *capture;
	uint64_t start_ns, cpu_ns;

	move_to_cpu(0);
	capture = replay_start(cpus, "", "replayed.trace");
	move_to_cpu(1);
	start_processes(cpus);
	cpu_ns = others_cpu_time();
	start_ns = clock_now();
	for (size_t tick = 0; tick < seconds * FREQUENCY; tick++) {
		struct timespec due = clock_timespec(start_ns + tick * NS_PER_SEC / FREQUENCY);

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
		for (size_t cpu = 0; cpu < cpus; cpu++)
			replay_sample(
				samples.items[(tick + cpu * samples.count / cpus) % samples.count],
				cpu, pid_on(cpu), FIRST_PID + cpu);
	}
	capture_stop(capture);
	do {
		usleep(1000);
		capture_get_status(capture, &status);
	} while (!capture_state_ended(status.state));
	printf("%zu %" PRIu64 " %" PRIu64 "\n", seconds * FREQUENCY * cpus, status.counts.recorded,
	       others_cpu_time() - cpu_ns);
	replay_free();
}

static size_t stack_offset(UNUSED void *context, const struct event_header *event)
{
	return sizeof(*event);
}

static _Atomic uint64_t loads_ended;

static void on_loaded(void *wakeup)
{
	loads_ended++;
	wakeup_signal(*(int *)wakeup);
}

/* Returns how many samples the batches hold. */
static size_t collect(item_list *items)
{
	struct ring ring = fake_ring_new(1 << 20);
	size_t count = 0;

	for (size_t cpu = 0; cpu < COLLECTED_RINGS; cpu++) {
		while (*ring.produced - *ring.consumed < COLLECTED_BYTES) {
			const struct saved_head *sample = samples.items[count++ % samples.count];

			fake_ring_put(&ring, sample + 1, sample->size, 0);
		}
		for (struct batch *batch; (batch = ring_take(&ring));)
			vec_push(items, { batch, cpu });
	}
	fake_ring_free(&ring);
	return count;
}

/* In nanoseconds, for `wanted` samples. */
static uint64_t time_workers(struct workers *workers, int wakeup, size_t wanted)
{
	uint64_t spent = 0;
	size_t done = 0;

	while (done < wanted) {
		AUTO_VEC item_list items = { 0 };
		struct work_item item;

		done += collect(&items);
		spent -= clock_now();
		vec_foreach(each, &items)
			workers_add(workers, *each);
		for (items.count = 0; workers_bytes(workers);) {
			wakeup_wait(wakeup, UINT64_MAX);
			workers_retry(workers);
			while (workers_take(workers, &item))
				vec_push(&items, item);
		}
		spent += clock_now();
		vec_foreach(each, &items)
			free(each->batch);
	}
	return spent * wanted / MAX(done, 1);
}

static void workers_alone(size_t count, size_t wanted)
{
	int wakeup = wakeup_new();
	struct file_cache *files = file_cache_new(
		&(struct file_cache_owner){ .loaded = on_loaded, .context = &wakeup });
	struct space_history *spaces = space_history_new(files);
	const struct saved_change *last = (const void *)(vec_last(&changes) + 1);
	struct process process = { .references = 1, .pid = last->pid };
	struct target_change change = recording_change(vec_last(&changes), &process, files);
	struct workers *workers = workers_new(&(struct workers_config){
		.sources = { spaces, kernel_tables_new(-1, -1, spaces),
			     runtimes_new(-1, spaces, (struct runtimes_listener){ 0 }) },
		.count = count,
		.stack_offset = stack_offset,
		.loads_ended = &loads_ended,
		.wakeup = wakeup });

	space_history_apply(spaces, &change);
	time_workers(workers, wakeup, samples.count); /* has the tables loaded */
	printf("%" PRIu64 "\n", time_workers(workers, wakeup, wanted));
}

int main(int argc, char **argv)
{
	struct recording recording;

	if (argc != 5)
		errx(2,
		     "usage: replay_samples paced FILE CPUS SECONDS | workers FILE COUNT SAMPLES");
	recording = recording_load(argv[2]);
	split(&recording);
	(streq(argv[1], "paced") ? paced : workers_alone)(strtoul(argv[3], NULL, 10),
							  strtoul(argv[4], NULL, 10));
	recording_clear(&recording);
	return 0;
}
