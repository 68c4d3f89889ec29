#include "modes/memory/go_heap.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "modes/memory/go_buckets.h"
#include "stacks/place.h"

#include <math.h>

/* Reading may take one part in this many of the time. */
#define READING_SHARE 200
#define START_NS (100 * NS_PER_MS)

struct known_bucket {
	uint32_t site;
	uint64_t allocations; /* samples, as of the last reading */
};

struct go_heap {
	struct go_program program;
	struct go_heads heads;
	uint64_t bias, newest;
	struct idmap buckets; /* by address */
	uint64_t due_ns;
	bool is_reading, is_baseline;
};

struct go_reading {
	struct read_job job;
	struct account *account;
	struct process *process;
	struct go_program program;
	uint64_t bias, time_ns, cost_ns;
	struct go_buckets found;
};

void go_heap_start(struct account *account, const struct go_program *program, bool was_running)
{
	const struct address_space *space = account->space;

	for (const struct mapping *each = space->mappings; each < space->mappings + space->count;
	     each++) {
		if (account->go || each->file != space->executable ||
		    program->entry_offset - each->offset >= each->end - each->start)
			continue;
		account->go = xcalloc(1, sizeof(*account->go));
		account->go->program = *program;
		account->go->bias =
			each->start + program->entry_offset - each->offset - program->entry;
		account->go->is_baseline = was_running;
	}
}

static void read_profile(struct read_job *job)
{
	struct go_reading *reading = (struct go_reading *)job;
	AUTO_CLOSE int memory = read_job_open_memory(job, reading->process);

	if (memory >= 0)
		go_buckets_read(memory, &reading->program, reading->bias, &reading->found);
	reading->cost_ns = clock_read(CLOCK_THREAD_CPUTIME_ID);
}

static uint32_t site_of(struct account *account, const struct go_reading *reading,
			const struct go_bucket *bucket)
{
	AUTO_FREE struct resolved_stack *stack =
		xcalloc(1, sizeof(*stack) + bucket->pc_count * sizeof(*stack->words));

	stack->pid = account->process->pid;
	stack->partial = bucket->is_cut ? TRACE_PARTIAL_TOO_DEEP : TRACE_WHOLE;
	for (size_t i = bucket->pc_count; i-- > 0;) {
		uint64_t address = reading->found.pcs.items[bucket->first_pc + i] - 1;
		const struct mapping *mapping = address_space_find(account->space, address);
		uint64_t offset = mapping ? address - mapping->start + mapping->offset : 0;

		if (mapping && mapping->file && offset <= PLACE_MAX_OFFSET) {
			stack->words[stack->word_count++] = place_key(mapping->file, offset);
		} else {
			stack->word_count = 0;
			stack->partial = TRACE_PARTIAL_UNKNOWN_CODE;
		}
	}
	return account_site(account, stack, TRACE_MEMORY_GO, reading->time_ns);
}

static uint64_t rounded(double number)
{
	return (uint64_t)fmin(number + 0.5, 0x1p62);
}

/* As runtime/pprof does: a block is sampled with a chance that grows with its size. */
static void add_bucket(struct site *site, struct known_bucket *known,
		       const struct go_bucket *bucket, uint64_t rate)
{
	double size = (double)bucket->size;
	double weight = rate > 1 && size ? -1 / expm1(-size / (double)rate) : 1;
	double live = (double)(bucket->allocations - MIN(bucket->frees, bucket->allocations));
	double added = (double)(bucket->allocations - MIN(known->allocations, bucket->allocations));
	double variance = size * size * weight * (weight - 1);

	known->allocations = MAX(known->allocations, bucket->allocations);
	site->is_estimate |= rate != 1;
	site->live_count += rounded(live * weight);
	site->live_bytes += rounded(live * weight * size);
	site->variance += live * variance;
	site->allocations += rounded(added * weight);
	site->allocated_bytes += rounded(added * weight * size);
	site->allocated_variance += added * variance;
}

static void take_profile(struct account *account, const struct go_reading *reading)
{
	struct go_heap *go = account->go;

	vec_foreach(site, &account->sites)
		if (site->source == TRACE_MEMORY_GO)
			site->variance = (double)(site->live_bytes = site->live_count = 0);
	vec_foreach(bucket, &reading->found.buckets) {
		struct known_bucket *known = idmap_get_pointer(&go->buckets, bucket->address);

		if (!known && go->buckets.count >= GO_BUCKETS_MAX)
			continue;
		if (!known) {
			known = xcalloc(1, sizeof(*known));
			known->site = site_of(account, reading, bucket);
			idmap_set_pointer(&go->buckets, bucket->address, known);
		}
		add_bucket(&account->sites.items[known->site], known, bucket, reading->found.rate);
	}
	vec_foreach(site, &account->sites) {
		if (site->source != TRACE_MEMORY_GO || !go->is_baseline)
			continue;
		site->initial_bytes = site->live_bytes;
		for (size_t i = 0; i < GROWTH_POINTS; i++)
			site->growth.points[i] = (float)site->live_bytes;
	}
	if (go->buckets.count >= GO_BUCKETS_MAX)
		account->flags |= TRACE_ACCOUNT_FULL;
}

static void finish_reading(struct read_job *job, bool has_stalled)
{
	struct go_reading *reading = (struct go_reading *)job;
	struct account *account = reading->account;
	struct go_heap *go = account->go;

	account->checks--;
	if (has_stalled || !go || account->flags & TRACE_ACCOUNT_KILLED)
		return;
	go->is_reading = false;
	go->due_ns = reading->time_ns + reading->cost_ns * READING_SHARE;
	if (!reading->found.is_whole)
		return;
	/* Some versions set the rate only as they start. */
	if (!reading->found.rate && reading->time_ns < account->start_ns + START_NS)
		return;
	if (!reading->found.rate) {
		account_lacks_heap(account, "the Go linker turned its heap profile off; import "
					    "runtime/pprof to keep it");
		return;
	}
	/* It may only have been slow to start, or have turned its profile on. */
	free(TAKE(account->no_heap));
	account_advance(account, reading->time_ns);
	take_profile(account, reading);
	account->allocator = "Go";
	go->heads = reading->found.heads;
	go->newest = reading->found.newest;
	go->is_baseline = false;
}

static void free_reading(struct read_job *job)
{
	struct go_reading *reading = (struct go_reading *)job;

	process_unref(reading->process);
	go_buckets_clear(&reading->found);
	free(reading);
}

void go_heap_check(struct account *account, struct reader *reader, uint64_t now_ns, bool at_once)
{
	struct go_heap *go = account->go;
	struct go_reading *reading;

	if (!go || (!at_once && (go->is_reading || now_ns < go->due_ns)))
		return;
	reading = xmalloc(sizeof(*reading));
	*reading = (struct go_reading){
		.job = { read_profile, .finish = finish_reading, .free = free_reading },
		.account = account,
		.process = process_ref(account->process),
		.program = go->program,
		.bias = go->bias,
		.time_ns = now_ns,
		.found = { .heads = go->heads, .newest = go->newest },
	};
	go->is_reading = true;
	account->checks++;
	reader_start(reader, &reading->job, -1);
}

void go_heap_free(struct account *account)
{
	AUTO_FREE struct go_heap *go = TAKE(account->go);

	if (!go)
		return;
	idmap_foreach(entry, &go->buckets)
		free(entry->pointer);
	idmap_clear(&go->buckets);
}
