/*
 * Memory mode has three sources, which all end in one account for each process (account.h):
 *
 *	page faults and munmap    faults.c      -> pages.c      resident growth
 *	probes on the allocator   heap_probes.c -> heap.c       the heap; windows.c keeps the budget
 *	Go's own profile          go_buckets.c  -> go_heap.c    Go's heap
 *
 * The left column is the control thread's or the reader's, and the right one the sequencer's.
 */
#include "modes/memory/memory.h"

#include "base/alloc.h"
#include "modes/memory/faults.h"
#include "modes/memory/ledger.h"
#include "modes/memory/windows.h"

#include "heap.skel.h"

#include <sys/sysinfo.h>

/* Of --max-overhead. Some is left for what is not metered, such as the tracer's own threads. */
#define SHARE_FOR_HEAP 0.7
#define SHARE_FOR_FAULTS 0.1
#define SHARE_FOR_FAULTS_ALONE 0.5

struct memory {
	struct faults faults;
	struct ledger ledger;

	bool has_probes;
	struct heap_probes probes;
	struct progress_points points;
	struct windows windows;
};

static bool has_probes(const struct capture_options *options)
{
	return options->heap != HEAP_OFF && options->target != TARGET_ALL;
}

/* Until the kernel has a program's unwind rules, each of its stacks takes many pages of a ring. */
static struct mode_needs memory_needs(const struct capture_options *options)
{
	uint64_t ring_size = get_nprocs() <= 8 ? 8 << 20 : get_nprocs() <= 32 ? 4 << 20 : 2 << 20;

	if (has_probes(options))
		return (struct mode_needs){ ring_size, WATCH_EAGER, .has_stacks = true };
	if (options->page_sampling > 1)
		return (struct mode_needs){ 1 << 20, WATCH_SPARSE, .has_stacks = true };
	return (struct mode_needs){ ring_size, WATCH_STEADY, .has_stacks = true };
}

static size_t memory_stack_offset(const struct event_header *event)
{
	if (event->kind == MEMORY_ALLOCATED)
		return sizeof(struct event_block);
	return event->kind == MEMORY_TOUCHED ? sizeof(struct event_fault) : SIZE_MAX;
}

static void memory_destroy(void *mode)
{
	struct memory *memory = mode;

	windows_clear(&memory->windows);
	ledger_clear(&memory->ledger);
	progress_points_clear(&memory->points);
	heap_probes_close(&memory->probes);
	faults_close(&memory->faults);
	free(memory);
}

static int open_heap(struct memory *memory, const struct mode_host *host, double share,
		     struct error *error)
{
	int result;

	memory->probes = (struct heap_probes){ .host = host,
					       .interrupted = ledger_post_interruption,
					       .context = &memory->ledger };
	memory->points = (struct progress_points){ .probes = &memory->probes,
						   .lock = PTHREAD_MUTEX_INITIALIZER };
	memory->windows = (struct windows){ .probes = &memory->probes,
					    .points = &memory->points,
					    .share = share,
					    .mark = ledger_post_mark,
					    .context = &memory->ledger };
	result = heap_probes_open(&memory->probes, error);
	if (result < 0)
		return result;
	memory->ledger.points = &memory->points;
	memory->ledger.blocks_table = bpf_map__fd(memory->probes.skeleton->maps.blocks);
	return 0;
}

static int memory_create(const struct mode_host *host, void **mode, struct error *error)
{
	struct memory *memory = xcalloc(1, sizeof(*memory));
	double share = host->options->max_overhead / 100;
	int result;

	memory->has_probes = has_probes(host->options);
	ledger_init(&memory->ledger, host);
	result = faults_open(
		&memory->faults, host,
		share * (memory->has_probes ? SHARE_FOR_FAULTS : SHARE_FOR_FAULTS_ALONE), error);
	if (result == 0 && memory->has_probes)
		result = open_heap(memory, host, share * SHARE_FOR_HEAP, error);
	if (result < 0)
		memory_destroy(memory);
	else
		*mode = memory;
	return result;
}

static void memory_changed(void *mode, const struct target_change *change)
{
	struct memory *memory = mode;

	ledger_changed(&memory->ledger, change);
	if (!memory->has_probes)
		return;
	windows_changed(&memory->windows, change);
	probe_tracker_changed(memory->probes.tracker, change);
}

static int memory_prepare(void *mode, struct error *error)
{
	struct memory *memory = mode;

	return memory->has_probes ? probe_tracker_prepare(memory->probes.tracker, error) : 0;
}

static int memory_attach(void *mode, struct error *error)
{
	struct memory *memory = mode;
	int result = 0;

	if (memory->has_probes)
		result = windows_start(&memory->windows, error)
				 ?: probe_tracker_attach(memory->probes.tracker, error);
	return result ?: faults_attach(&memory->faults, error);
}

static void memory_maintain(void *mode)
{
	struct memory *memory = mode;

	faults_maintain(&memory->faults, memory->ledger.extents);
	if (!memory->has_probes)
		return;
	windows_maintain(&memory->windows);
	probe_tracker_maintain(memory->probes.tracker);
	probe_tracker_shed_strays(memory->probes.tracker);
}

static void memory_catch_up(void *mode)
{
	struct memory *memory = mode;

	if (!memory->has_probes)
		return;
	windows_catch_up(&memory->windows);
	probe_tracker_catch_up(memory->probes.tracker);
}

static void memory_detach(void *mode)
{
	struct memory *memory = mode;

	if (memory->has_probes)
		windows_stop(&memory->windows);
	faults_detach(&memory->faults);
	if (!memory->has_probes)
		return;
	probe_tracker_detach(memory->probes.tracker);
	prober_wait(memory->probes.prober);
}

static void memory_decode(void *mode, const struct event_header *event, size_t size)
{
	ledger_decode(&((struct memory *)mode)->ledger, event, size);
}

static void memory_tick(void *mode, uint64_t decoded_ns)
{
	ledger_tick(&((struct memory *)mode)->ledger, decoded_ns);
}

static void memory_summarize(void *mode, enum mode_summary why, uint64_t now_ns)
{
	ledger_summarize(&((struct memory *)mode)->ledger, why, now_ns);
}

const struct mode_ops memory_ops = {
	.needs = memory_needs,
	.stack_offset = memory_stack_offset,
	.create = memory_create,
	.changed = memory_changed,
	.prepare = memory_prepare,
	.attach = memory_attach,
	.maintain = memory_maintain,
	.catch_up = memory_catch_up,
	.detach = memory_detach,
	.destroy = memory_destroy,
	.decode = memory_decode,
	.tick = memory_tick,
	.summarize = memory_summarize,
};
