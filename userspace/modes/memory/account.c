#include "modes/memory/account.h"

#include "base/alloc.h"

#include <math.h>

#define ERRORS_FOR_95_PERCENT 1.96
/* An estimate moves a little all the time. It is written again once that is one part in so many. */
#define NOTABLE_CHANGE 50

struct account *account_new(const struct mode_host *host, struct process *process, uint64_t id,
			    uint64_t time_ns)
{
	struct account *account = xcalloc(1, sizeof(*account));

	account->host = host;
	account->process = process_ref(process);
	account->id = id;
	account->start_ns = time_ns;
	account->sampled_share = 1;
	return account;
}

void account_free(struct account *account)
{
	process_unref(account->process);
	address_space_unref(account->space);
	kept_definition_free(account->thread);
	kept_stacks_clear(&account->stacks);
	vec_free(&account->sites);
	idmap_clear(&account->site_indexes);
	free(account->no_heap);
	free(account);
}

void account_name(struct account *account, uint32_t tid, uint64_t time_ns)
{
	struct pipeline *pipeline = account->host->pipeline;

	if (pipeline_process(pipeline, account->process->pid, time_ns) == account->process)
		tid = account->process->pid;
	else if (pipeline_process(pipeline, tid, time_ns) != account->process)
		return;
	kept_definition_free(account->thread);
	account->thread = trace_keep_definition(account->host->writer, TRACE_DEF_THREAD,
						pipeline_thread(pipeline, tid, time_ns));
}

void account_lacks_heap(struct account *account, const char *reason)
{
	if (account->no_heap)
		return;
	account->no_heap = xstrdup(reason);
	account->is_written = false;
}

static uint64_t age_at(const struct account *account, uint64_t time_ns)
{
	time_ns = account->end_ns ? MIN(account->end_ns, time_ns) : time_ns;
	return time_ns - MIN(account->start_ns, time_ns);
}

void account_advance(struct account *account, uint64_t time_ns)
{
	while (growth_due(&account->clock) <= age_at(account, time_ns)) {
		vec_foreach(site, &account->sites)
			growth_add(&site->growth, &account->clock, site->live_bytes);
		growth_step(&account->clock);
	}
}

uint32_t account_site(struct account *account, const struct resolved_stack *stack,
		      enum trace_memory_source source, uint64_t time_ns)
{
	uint32_t id = stack ? kept_stacks_find(&account->stacks, stack) : 0;
	uint64_t key;

	if (stack && !id && kept_stacks_memory(&account->stacks) < ACCOUNT_STACKS_MAX_BYTES)
		id = kept_stacks_add(&account->stacks, pipeline_stacks(account->host->pipeline),
				     stack, time_ns);
	if (stack && !id)
		account->flags |= TRACE_ACCOUNT_FULL;
	key = idmap_pair(id, source);
	if (!idmap_get(&account->site_indexes, key)) {
		vec_push(&account->sites, { .stack = id, .source = source });
		idmap_set(&account->site_indexes, key, account->sites.count);
	}
	return idmap_get(&account->site_indexes, key) - 1;
}

static bool differs(uint64_t a, uint64_t b, bool roughly)
{
	return MAX(a, b) - MIN(a, b) > (roughly ? MAX(a, b) / NOTABLE_CHANGE : 0);
}

static uint64_t error_of(double variance)
{
	return (uint64_t)(ERRORS_FOR_95_PERCENT * sqrt(fmax(variance, 0)));
}

static struct trace_memory describe(const struct account *account, const struct site *site,
				    uint64_t age_ns)
{
	const struct growth_clock *clock = &account->clock;

	return (struct trace_memory){
		.account = account->id,
		.site = site - account->sites.items,
		.source = site->source,
		.live_bytes = site->live_bytes,
		.live_count = site->live_count,
		.allocated_bytes = site->allocated_bytes,
		.allocations = site->allocations,
		.early_bytes =
			growth_at(&site->growth, clock, age_ns / 3, age_ns, site->live_bytes),
		.late_bytes =
			growth_at(&site->growth, clock, age_ns / 3 * 2, age_ns, site->live_bytes),
		.initial_bytes = site->initial_bytes,
		.error_bytes = error_of(site->variance),
		.allocated_error_bytes = error_of(site->allocated_variance),
		.is_estimate = site->is_estimate,
		.epoch = account->epoch,
	};
}

static bool has_changed(const struct account *account, const struct site *site,
			const struct trace_memory *now)
{
	bool roughly = site->is_estimate && !account->end_ns;

	return differs(now->live_bytes, site->written.live_bytes, roughly) ||
	       differs(now->allocations, site->written.allocations, roughly) ||
	       (now->live_bytes && differs(now->late_bytes, site->written.late_bytes, true));
}

static void write_own_record(struct account *account, uint64_t now_ns, enum trace_keep keep)
{
	struct trace_event event = {
		.kind = TRACE_MEMORY_ACCOUNT,
		.thread = trace_define_kept(account->host->writer, account->thread),
		.time_ns = now_ns,
		.memory_account = { .account = account->id,
				    .flags = account->flags,
				    .age_ns = age_at(account, now_ns),
				    .resident_bytes = account->resident_bytes,
				    .initial_resident_bytes = account->initial_resident_bytes,
				    .allocator = account->allocator,
				    .no_heap = account->no_heap,
				    .sampled_ppm = (uint32_t)(account->sampled_share * 1e6) },
	};

	trace_write(account->host->writer, &event, keep);
	if (keep != TRACE_SUMMARY) {
		account->is_written = true;
		account->written_flags = account->flags;
	}
}

void account_write(struct account *account, uint64_t now_ns, enum trace_keep keep)
{
	struct trace_event event = { .kind = TRACE_MEMORY, .time_ns = now_ns };
	bool is_summary = keep == TRACE_SUMMARY, has_written = false;

	account_advance(account, now_ns);
	vec_foreach(site, &account->sites) {
		event.memory = describe(account, site, age_at(account, now_ns));
		if (!has_changed(account, site, &event.memory) &&
		    !(is_summary && (site->live_bytes || site->allocations)))
			continue;
		if (!has_written)
			event.thread = trace_define_kept(account->host->writer, account->thread);
		has_written = true;
		event.memory.stack = kept_stacks_define(
			&account->stacks, pipeline_stacks(account->host->pipeline), site->stack);
		trace_write(account->host->writer, &event, keep);
		if (is_summary)
			continue;
		site->written.live_bytes = site->live_bytes;
		site->written.allocations = site->allocations;
		site->written.late_bytes = event.memory.late_bytes;
	}
	/* Of a process that has never touched memory, its end alone is no news. */
	if (!account->sites.count && !account->no_heap && !(account->flags & ~TRACE_ACCOUNT_ENDED))
		return;
	if (has_written || is_summary || !account->is_written ||
	    account->flags != account->written_flags)
		write_own_record(account, now_ns, keep);
}

void account_rotate(struct account *account)
{
	account->epoch++;
	account->is_written = false;
	vec_foreach(site, &account->sites) {
		site->allocated_bytes = site->allocations = 0;
		site->allocated_variance = 0;
		memset(&site->written, 0, sizeof(site->written));
	}
}
