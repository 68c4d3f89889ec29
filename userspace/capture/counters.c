#include "capture/counters.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "pipeline/task_iterator.h"

#include <bpf/libbpf.h>

/* Measurings are this far apart, or more, so that they take at most 1/CPU_SHARE of a CPU. */
#define INTERVAL_NS NS_PER_SEC
#define INTERVAL_MAX_NS (60 * NS_PER_SEC)
#define CPU_SHARE 4000
/* About what it takes to decode, encode and compress one process's values. */
#define WRITE_COST_NS (2 * NS_PER_US)
/* Up to this many processes are visited one by one, rather than found among all of the host's. */
#define FEW_PROCESSES 8

static const struct {
	const char *name, *unit;
} kinds[COUNTER_COUNT] = {
	[COUNTER_CPU] = { "cpu time", "ns" },
	[COUNTER_RESIDENT] = { "resident", "bytes" },
	[COUNTER_PEAK_RESIDENT] = { "peak resident", "bytes" },
	[COUNTER_MINOR_FAULTS] = { "minor faults", "count" },
	[COUNTER_MAJOR_FAULTS] = { "major faults", "count" },
	[COUNTER_VOLUNTARY] = { "voluntary switches", "count" },
	[COUNTER_INVOLUNTARY] = { "involuntary switches", "count" },
};

struct counted {
	uint64_t generation; /* of the writer, when the values were written */
	uint32_t thread;     /* that they were written for */
	bool finished;
	uint64_t values[COUNTER_COUNT];
};

struct counters {
	const struct mode_host *host;

	/* The control thread's. */
	struct idmap pids; /* by serial */
	struct bpf_link *all_tasks;
	bool failed;
	uint64_t measured_ns;
	uint64_t cost_ns; /* of the latest measuring, in the kernel */

	_Atomic uint64_t from_ns, until_ns; /* of the latest time attached */
	_Atomic uint64_t in_full_ns; /* what is measured before this is written even if unchanged */

	/* The sequencer's. */
	struct idmap written; /* a struct counted by serial */
	uint64_t swept_ns;
};

static int create(const struct mode_host *host, void **out, UNUSED struct error *error)
{
	*out = xmemdup(&(struct counters){ .host = host }, sizeof(struct counters));
	return 0;
}

static void changed(void *mode, const struct target_change *change)
{
	struct counters *counters = mode;

	if (change->kind == CHANGE_PROCESS || change->kind == CHANGE_EXIT)
		idmap_set(&counters->pids, change->process->serial,
			  change->kind == CHANGE_PROCESS ? change->process->pid : 0);
}

static int run_round(struct counters *counters, const struct bpf_link *link)
{
	AUTO_CLOSE int round = link ? task_iterator_begin(link) : negative_errno(errno);

	return round < 0 ? round : task_iterator_finish(round, counters->host->pipeline);
}

static int measure_each(struct counters *counters, const struct bpf_program *program)
{
	idmap_foreach(entry, &counters->pids) {
		union bpf_iter_link_info only = { .task.tid = entry->value };
		LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &only,
			    .link_info_len = sizeof(only));
		struct bpf_link *link;
		int r;

		link = bpf_program__attach_iter(program, &options);
		r = run_round(counters, link);
		bpf_link__destroy(link);
		if (r < 0)
			return r;
	}
	return 0;
}

static void measure(struct counters *counters)
{
	const struct bpf_program *program = pipeline_counting_program(counters->host->pipeline);
	uint64_t before = clock_read(CLOCK_THREAD_CPUTIME_ID);
	int r;

	if (counters->pids.count <= FEW_PROCESSES) {
		r = measure_each(counters, program);
	} else {
		counters->all_tasks =
			counters->all_tasks ?: bpf_program__attach_iter(program, NULL);
		r = run_round(counters, counters->all_tasks);
	}
	counters->cost_ns = clock_read(CLOCK_THREAD_CPUTIME_ID) - before;
	counters->measured_ns = clock_now();
	if (r < 0 && !counters->failed)
		notify(counters->host->notifier, "some process counters are missing: %s",
		       strerror(-r));
	counters->failed |= r < 0;
}

static void catch_up(void *mode)
{
	struct counters *counters = mode;

	counters->in_full_ns = UINT64_MAX;
	measure(counters);
	counters->in_full_ns = counters->measured_ns;
}

static int attach(void *mode, UNUSED struct error *error)
{
	struct counters *counters = mode;
	/* A command is still a copy of us, waiting for its exec. */
	bool too_early = !counters->from_ns && counters->host->options->target == TARGET_COMMAND;

	counters->from_ns = counters->measured_ns = clock_now();
	counters->until_ns = UINT64_MAX;
	if (!too_early)
		catch_up(counters);
	return 0;
}

static void maintain(void *mode)
{
	struct counters *counters = mode;
	uint64_t cost_ns = counters->cost_ns + counters->pids.count * WRITE_COST_NS;

	if (clock_now() >=
	    counters->measured_ns + MIN(MAX(INTERVAL_NS, cost_ns * CPU_SHARE), INTERVAL_MAX_NS))
		measure(counters);
}

static void detach(void *mode)
{
	struct counters *counters = mode;

	catch_up(counters);
	counters->until_ns = clock_now();
}

static void decode(void *mode, const struct event_header *header, size_t size)
{
	struct counters *counters = mode;
	const struct event_counters *measured = (const struct event_counters *)header;
	const struct mode_host *host = counters->host;
	const struct process *process =
		pipeline_process(host->pipeline, header->tid, header->time_ns);
	struct counted *last;
	struct trace_event event = { .kind = TRACE_COUNTER, .time_ns = header->time_ns };
	uint64_t generation = trace_writer_generation(host->writer);
	bool in_full;

	if (!process || size < sizeof(*measured) || header->time_ns < counters->from_ns ||
	    header->time_ns > counters->until_ns)
		return;
	last = idmap_get_pointer(&counters->written, process->serial) ?: xcalloc(1, sizeof(*last));
	idmap_set_pointer(&counters->written, process->serial, last);
	if (last->finished)
		return;
	event.thread = pipeline_thread(host->pipeline, header->tid, header->time_ns);
	last->finished = header->kind == CORE_LAST_COUNTERS;
	in_full = last->finished || header->time_ns < counters->in_full_ns ||
		  last->generation != generation || last->thread != event.thread;
	last->generation = generation;
	last->thread = event.thread;

	for (int kind = 0; kind < COUNTER_COUNT; kind++) {
		uint64_t value = measured->values[kind];

		/* Some kernels have taken the memory away by the time that they tell of an exit. */
		if (kind == COUNTER_RESIDENT && last->finished)
			continue;
		/* A total can miss a thread that exits while it is being added up. */
		if (kind != COUNTER_RESIDENT)
			value = MAX(value, last->values[kind]);
		if (!in_full && value == last->values[kind])
			continue;
		last->values[kind] = value;
		event.counter = (struct trace_counter){ kinds[kind].name, kinds[kind].unit,
							(int64_t)value };
		trace_write(host->writer, &event, TRACE_QUEUED);
	}
	event.kind = TRACE_EXIT;
	if (last->finished)
		trace_write(host->writer, &event, TRACE_QUEUED);
}

static void forget_ended(void *mode, uint64_t decoded_ns)
{
	struct counters *counters = mode;
	AUTO_VEC VEC(uint64_t) serials = { 0 };

	if (decoded_ns < counters->swept_ns + INTERVAL_NS)
		return;
	counters->swept_ns = decoded_ns;
	idmap_foreach(entry, &counters->written)
		if (!pipeline_remembers(counters->host->pipeline, entry->key))
			vec_push(&serials, entry->key);
	vec_foreach(serial, &serials) {
		free(idmap_get_pointer(&counters->written, *serial));
		idmap_remove(&counters->written, *serial);
	}
}

static void destroy(void *mode)
{
	struct counters *counters = mode;

	idmap_foreach(entry, &counters->written)
		free(entry->pointer);
	idmap_clear(&counters->written);
	idmap_clear(&counters->pids);
	bpf_link__destroy(counters->all_tasks);
	free(counters);
}

const struct mode_ops counters_ops = {
	.create = create,
	.changed = changed,
	.attach = attach,
	.maintain = maintain,
	.catch_up = catch_up,
	.detach = detach,
	.destroy = destroy,
	.decode = decode,
	.tick = forget_ended,
};
