#include "analysis/memory/usage.h"

#include "analysis/identity.h"
#include "base/alloc.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>

#define NO_HEAP_REASONS_TOLD 5
#define ROUGH_SHARE 0.05
#define LEAST_PEAK (1 << 20)

void usage_clear(struct usage *usage)
{
	vec_free(&usage->accounts);
	vec_free(&usage->sites);
	intern_clear(&usage->account_keys);
	idmap_clear(&usage->site_indexes);
}

static uint32_t account_of(struct usage *usage, const struct trace_event *event, uint64_t id)
{
	const struct trace_reader *reader = usage->source->reader;
	const struct trace_process *process = process_of(reader, event->thread);
	const uint64_t key[] = { id, hash_bytes(0, process->host, strlen(process->host)) };
	uint32_t index = intern_add(&usage->account_keys, key, sizeof(key)) - 1;

	vec_extend(&usage->accounts, (size_t)index + 1);
	usage->accounts.items[index].thread = event->thread;
	usage->accounts.items[index].time_ns = event->time_ns;
	return index;
}

static uint64_t excess(uint64_t a, uint64_t b)
{
	return a - MIN(a, b);
}

static void tell_change(const struct usage *usage, struct usage_site *site, uint64_t time_ns,
			uint64_t live_bytes, uint64_t allocated_bytes)
{
	if (usage->changed)
		usage->changed(usage->context,
			       &(struct usage_change){
				       time_ns, usage->accounts.items[site->account].thread, site,
				       (int64_t)live_bytes, (int64_t)allocated_bytes });
	site->is_told = true;
}

static void end_epoch(struct usage_site *site)
{
	site->allocated_bytes += excess(site->last.allocated_bytes, site->bytes_before);
	site->allocations += excess(site->last.allocations, site->allocations_before);
	site->bytes_before = site->allocations_before = 0;
}

static void follow_peak(struct usage_account *account, uint64_t change, bool is_selected)
{
	account->heap_bytes += change;
	if (is_selected && account->heap_bytes > account->peak_bytes) {
		account->peak_bytes = account->heap_bytes;
		account->peak_ns = account->time_ns;
	}
}

static void add_record(struct usage *usage, const struct trace_event *event)
{
	const struct trace_memory *record = &event->memory;
	uint32_t account = account_of(usage, event, record->account);
	uint64_t key = idmap_pair(account, record->site);
	struct usage_site *site;

	if (!idmap_get(&usage->site_indexes, key)) {
		vec_push(&usage->sites, { .last = { .live_bytes = record->initial_bytes,
						    .stack = record->stack,
						    .source = record->source,
						    .epoch = record->epoch },
					  .account = account,
					  .start_bytes = record->initial_bytes });
		idmap_set(&usage->site_indexes, key, usage->sites.count);
		if (usage_is_heap(&vec_last(&usage->sites)))
			usage->accounts.items[account].heap_bytes += record->initial_bytes;
	}
	site = &usage->sites.items[idmap_get(&usage->site_indexes, key) - 1];
	if (record->epoch != site->last.epoch) {
		end_epoch(site);
		site->last.allocated_bytes = 0;
	}
	if (event->time_ns < usage->source->from_ns) {
		site->allocated_bytes = site->allocations = 0;
		site->bytes_before = record->allocated_bytes;
		site->allocations_before = record->allocations;
		site->start_bytes = record->live_bytes;
	} else {
		tell_change(usage, site, event->time_ns, record->live_bytes - site->last.live_bytes,
			    record->allocated_bytes - site->last.allocated_bytes);
	}
	if (usage_is_heap(site))
		follow_peak(&usage->accounts.items[account],
			    record->live_bytes - site->last.live_bytes,
			    event->time_ns >= usage->source->from_ns);
	site->last = *record;
	usage->accounts.items[account].epoch = record->epoch;
}

/* After a command, all has ended, and what was live at its exit is what is asked for. */
static void leave_out_ended(struct usage *usage)
{
	bool any_goes_on = false;

	vec_foreach(account, &usage->accounts)
		any_goes_on |= !(account->last.flags & TRACE_ACCOUNT_ENDED) ||
			       account->last.flags & TRACE_ACCOUNT_KILLED;
	vec_foreach(account, &usage->accounts) {
		account->is_left_out = any_goes_on && account->last.flags & TRACE_ACCOUNT_ENDED &&
				       !(account->last.flags & TRACE_ACCOUNT_KILLED);
		usage->left_out += account->is_left_out;
		usage->flags |= account->last.flags;
	}
}

static void finish_site(struct usage *usage, struct usage_site *site)
{
	const struct usage_account *account = &usage->accounts.items[site->account];
	struct trace_memory *last = &site->last;

	end_epoch(site);
	/* Each file repeats all that is live, so what a later one lacks is not. */
	if (account->is_left_out || last->epoch != account->epoch) {
		if (account->time_ns >= usage->source->from_ns)
			tell_change(usage, site, account->time_ns, -last->live_bytes, 0);
		last->live_bytes = last->live_count = last->error_bytes = 0;
		last->early_bytes = last->late_bytes = last->initial_bytes = site->start_bytes = 0;
	}
	usage->has_heap |= usage_is_heap(site);
	*(usage_is_heap(site) ? &usage->heap_is_estimate : &usage->pages_are_estimate) |=
		last->is_estimate;
}

/* A shell that waits for the program has too little work to tell its scale, and too little to
 * matter. */
static bool is_mostly_rough(const struct usage *usage)
{
	double all = 0, rough = 0;

	vec_foreach(site, &usage->sites) {
		double bytes = usage_is_heap(site) ? (double)site->allocated_bytes : 0;

		all += bytes;
		if (usage->accounts.items[site->account].last.flags & TRACE_ACCOUNT_ROUGH)
			rough += bytes;
	}
	return rough >= ROUGH_SHARE * all;
}

int usage_read(struct usage *usage, struct source *source, struct error *error)
{
	struct trace_event event;
	int r;

	usage->source = source;
	while ((r = source_next_unfiltered(source, &event, error)) > 0) {
		if ((event.kind != TRACE_MEMORY && event.kind != TRACE_MEMORY_ACCOUNT) ||
		    event.time_ns > source->to_ns || !source_selects_thread(source, event.thread))
			continue;
		if (event.kind == TRACE_MEMORY_ACCOUNT) {
			uint32_t index = account_of(usage, &event, event.memory_account.account);
			struct usage_account *account = &usage->accounts.items[index];

			account->last = event.memory_account;
			if (account->last.flags & TRACE_ACCOUNT_KILLED && !account->killed_ns)
				account->killed_ns = event.time_ns;
		} else if (event.memory.source < TRACE_MEMORY_SOURCE_COUNT) {
			add_record(usage, &event);
		}
	}
	leave_out_ended(usage);
	vec_foreach(site, &usage->sites)
		finish_site(usage, site);
	usage->heap_is_estimate |= usage->flags & TRACE_ACCOUNT_SAMPLED;
	if (!is_mostly_rough(usage))
		usage->flags &= ~TRACE_ACCOUNT_ROUGH;
	return r;
}

/* Caveats */

static size_t count_with(const struct usage *usage, uint32_t flag)
{
	size_t count = 0;

	vec_foreach(account, &usage->accounts)
		count += !!(account->last.flags & flag);
	return count;
}

static void tell_of_sampling(const struct usage *usage, const struct notifier *notifier)
{
	uint32_t least_ppm = UINT32_MAX;
	bool has_go = false, has_native = false;

	vec_foreach(account, &usage->accounts)
		if ((account->last.flags & (TRACE_ACCOUNT_SAMPLED | TRACE_ACCOUNT_UNSEEN)) ==
			    TRACE_ACCOUNT_SAMPLED &&
		    *account->last.allocator)
			least_ppm = MIN(least_ppm, account->last.sampled_ppm);
	vec_foreach(site, &usage->sites) {
		has_go |= site->last.source == TRACE_MEMORY_GO;
		has_native |= site->last.source == TRACE_MEMORY_HEAP && site->last.is_estimate;
	}
	if (least_ppm != UINT32_MAX)
		notify(notifier,
		       "the heap is estimated from %.2g%% of the allocations, to keep to "
		       "--max-overhead; with 'off' it is exact",
		       least_ppm / 1e4);
	else if (has_native)
		notify(notifier,
		       "the live heap is estimated, since frees were not seen for a time");
	if (usage->flags & TRACE_ACCOUNT_ROUGH)
		notify(notifier,
		       "that share is known only roughly, so all sizes may be off by one large "
		       "factor; a longer capture or a higher --max-overhead helps");
	if (usage->flags & TRACE_ACCOUNT_UNSEEN)
		notify(notifier,
		       "%s processes ran only while the probes were out, and have no heap here",
		       count_text(count_with(usage, TRACE_ACCOUNT_UNSEEN)).text);
	if (usage->flags & TRACE_ACCOUNT_BLIND)
		notify(notifier,
		       "this allocator does not mark its free blocks, so many that were freed at "
		       "one stroke while the probes were out may be shown as live");
	if (has_go)
		notify(notifier,
		       "Go's figures are its own samples: as of its last garbage collection, and "
		       "with what it allocated before the capture");
	if (usage->pages_are_estimate)
		notify(notifier, "resident growth is estimated from a sample of the pages");
	if (usage->flags & TRACE_ACCOUNT_LARGE)
		notify(notifier, "it leaves out the first 8 MiB of each process");
	if (usage->flags & TRACE_ACCOUNT_POLLED)
		notify(notifier,
		       "it lacks pages that mremap has moved, and for a process that ended it has "
		       "those that were unmapped in its last seconds; --page-sampling 1 follows "
		       "both");
}

/* Many programs free all that they have at their exit, and so their leak too. */
static void tell_of_ends(const struct usage *usage, const struct notifier *notifier)
{
	const struct usage_account *emptied = NULL;
	bool may_have_emptied = false;

	vec_foreach(account, &usage->accounts) {
		if (account->is_left_out || account->killed_ns ||
		    !(account->last.flags & TRACE_ACCOUNT_ENDED))
			continue;
		may_have_emptied |=
			account->last.flags & TRACE_ACCOUNT_SAMPLED && account->heap_bytes;
		if (account->peak_bytes / 2 > account->heap_bytes &&
		    account->peak_bytes > (emptied ? emptied->peak_bytes : LEAST_PEAK))
			emptied = account;
	}
	if (may_have_emptied)
		notify(notifier,
		       "what a process freed just before its end, with the probes out, counts as "
		       "live");
	if (emptied)
		notify(notifier,
		       "pid %u freed most of its heap before it ended; '--to %" PRIu64
		       "ms' shows who "
		       "held it at its peak of about %s",
		       process_of(usage->source->reader, emptied->thread)->pid,
		       (uint64_t)(trace_since_start(usage->source->reader, emptied->peak_ns) /
					  NS_PER_MS +
				  1),
		       size_text(emptied->peak_bytes).text);
}

static void tell_of_missing_heaps(const struct usage *usage, const struct notifier *notifier)
{
	CLEANUP(intern_clear) struct intern told = { 0 };

	vec_foreach(account, &usage->accounts) {
		const char *reason = account->last.no_heap;
		uint32_t known = intern_count(&told);

		if (reason && *reason && intern_string(&told, reason) > known &&
		    known < NO_HEAP_REASONS_TOLD)
			notify(notifier, "pid %u has resident growth alone: %s",
			       process_of(usage->source->reader, account->thread)->pid, reason);
	}
	if (intern_count(&told) > NO_HEAP_REASONS_TOLD)
		notify(notifier, "so have %u more programs; 'report --json' says why",
		       intern_count(&told) - NO_HEAP_REASONS_TOLD);
}

void usage_caveats(const struct usage *usage, const struct notifier *notifier)
{
	tell_of_sampling(usage, notifier);
	if (usage->flags & TRACE_ACCOUNT_SAMPLED &&
	    (usage->changed || selection_limits_times(usage->source->selection)))
		notify(notifier,
		       "the estimate is revised as a capture goes on, so sizes and trends within "
		       "its first seconds, or over a few, can be far off");
	tell_of_ends(usage, notifier);
	tell_of_missing_heaps(usage, notifier);
	if (usage->flags & TRACE_ACCOUNT_MISSED)
		notify(notifier,
		       "some allocations or frees were missed, so the heap's figures are not "
		       "exact; if events were lost, raise --ring-size");
	if (usage->flags & TRACE_ACCOUNT_FULL)
		notify(notifier,
		       "the tables were full, so some blocks and pages are not counted as live, "
		       "or have no stack; record with a lower --max-overhead");
	if (selection_limits_times(usage->source->selection) &&
	    trace_reader_summary(usage->source->reader)->mode_counts[MODE_MEMORY].overwritten)
		notify(notifier,
		       "older records were overwritten, so only the figures without --from and "
		       "--to are whole");
	if (usage->source->selection->tids.count ||
	    group_keys_have(&usage->source->selection->keys, KEY_THREAD) ||
	    group_keys_have(&usage->source->selection->keys, KEY_TID))
		notify(notifier,
		       "memory is kept by process, and all of it is shown under one thread");
}
