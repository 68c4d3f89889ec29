#include "capture/counters.h"

#include "base/alloc.h"
#include "base/clock.h"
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
	pid_t pid;
	uint64_t end_ns;     /* 0 while it is a target */
	uint64_t generation; /* of the writer, when the values were written */
	uint32_t thread;     /* that they were written for */
	bool finished;
	uint64_t values[COUNTER_COUNT];
};

void counters_changed(struct counters *counters, const struct target_change *change)
{
	struct counted *process = idmap_get_pointer(&counters->processes, change->process->serial);

	if (change->kind == CHANGE_PROCESS && !process) {
		process = xcalloc(1, sizeof(*process));
		process->pid = change->process->pid;
		idmap_set_pointer(&counters->processes, change->process->serial, process);
	} else if (change->kind == CHANGE_EXIT && process) {
		process->end_ns = change->time_ns;
	}
}

static int run_round(struct counters *counters, const struct bpf_link *link)
{
	AUTO_CLOSE int round = link ? task_iterator_begin(link) : negative_errno(errno);

	return round < 0 ? round : task_iterator_finish(round, counters->host->pipeline);
}

static int measure_each(struct counters *counters, const struct bpf_program *program)
{
	idmap_foreach(entry, &counters->processes) {
		const struct counted *process = entry->pointer;
		union bpf_iter_link_info only = { .task.tid = process->pid };
		LIBBPF_OPTS(bpf_iter_attach_opts, options, .link_info = &only,
			    .link_info_len = sizeof(only));
		struct bpf_link *link;
		int r;

		if (process->end_ns)
			continue;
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

	if (counters->processes.count <= FEW_PROCESSES) {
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

void counters_catch_up(struct counters *counters)
{
	if (!counters->attached)
		return;
	measure(counters);
	counters->in_full_ns = counters->measured_ns;
}

void counters_attach(struct counters *counters)
{
	/* A command is still a copy of us, waiting for its exec. */
	bool too_early = !counters->from_ns && counters->host->options->target == TARGET_COMMAND;

	counters->attached = true;
	counters->from_ns = clock_now();
	counters->until_ns = UINT64_MAX;
	counters->measured_ns = counters->from_ns;
	if (!too_early)
		counters_catch_up(counters);
}

void counters_detach(struct counters *counters)
{
	counters_catch_up(counters);
	counters->attached = false;
	counters->until_ns = MIN(counters->until_ns, clock_now());
}

void counters_decode(struct counters *counters, const struct event_header *header, size_t size)
{
	const struct event_counters *measured = (const struct event_counters *)header;
	const struct mode_host *host = counters->host;
	const struct process *process =
		pipeline_process(host->pipeline, header->tid, header->time_ns);
	struct counted *last =
		process ? idmap_get_pointer(&counters->processes, process->serial) : NULL;
	struct trace_event event = { .kind = TRACE_COUNTER, .time_ns = header->time_ns };
	uint64_t generation = trace_writer_generation(host->writer);
	bool in_full;

	if (!last || last->finished || size < sizeof(*measured) ||
	    header->time_ns < counters->from_ns || header->time_ns > counters->until_ns)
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
}

static void forget_ended(struct counters *counters, uint64_t decoded_ns)
{
	AUTO_VEC VEC(uint64_t) serials = { 0 };

	idmap_foreach(entry, &counters->processes) {
		const struct counted *process = entry->pointer;

		if (process->end_ns && process->end_ns < decoded_ns)
			vec_push(&serials, entry->key);
	}
	vec_foreach(serial, &serials) {
		free(idmap_get_pointer(&counters->processes, *serial));
		idmap_remove(&counters->processes, *serial);
	}
}

void counters_tick(struct counters *counters, uint64_t decoded_ns)
{
	uint64_t cost_ns = counters->cost_ns + counters->processes.count * WRITE_COST_NS;
	uint64_t interval_ns = MIN(MAX(INTERVAL_NS, cost_ns * CPU_SHARE), INTERVAL_MAX_NS);

	if (clock_now() < counters->measured_ns + interval_ns)
		return;
	forget_ended(counters, decoded_ns - MIN(decoded_ns, INTERVAL_NS));
	if (counters->attached)
		measure(counters);
	else
		counters->measured_ns = clock_now();
}

void counters_close(struct counters *counters)
{
	idmap_foreach(entry, &counters->processes)
		free(entry->pointer);
	idmap_clear(&counters->processes);
	bpf_link__destroy(TAKE(counters->all_tasks));
}
