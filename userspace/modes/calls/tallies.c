#include "modes/calls/tallies.h"

#include "base/alloc.h"
#include "base/clock.h"

/* A thread's last calls end a moment after its end is reported. */
#define THREAD_END_SLACK_NS (20 * NS_PER_MS)

/* A tally is left so long before it is freed, for a thread that had just found it. */
#define RETIREMENT_NS (500 * NS_PER_MS)

#define TAKE_COUNT(field)                                             \
	(__atomic_load_n(&(field), __ATOMIC_ACQUIRE)                  \
		 ? __atomic_exchange_n(&(field), 0, __ATOMIC_ACQ_REL) \
		 : 0)

uint32_t call_end_flags(const struct traced_function *function, enum call_end end)
{
	if (function->kind == TRACED_INSTANT)
		return TRACE_CALL_INSTANT;
	return end == CALL_END_UNWOUND	? TRACE_CALL_UNWOUND
	       : end == CALL_END_JUMPED ? TRACE_CALL_JUMPED
					: 0;
}

/* For calls that were made, and are neither in the trace nor under the threshold. */
static void count_lost(const struct mode_host *host, uint64_t count, uint64_t now_ns)
{
	struct trace_event event = { .kind = TRACE_LOST,
				     .time_ns = now_ns,
				     .lost = { .mode = MODE_CALLS, .count = count } };

	if (count)
		trace_write(host->writer, &event, TRACE_QUEUED);
}

static void clear_overflow(struct tallies *tallies)
{
	vec_foreach(untallied, &tallies->overflow)
		call_sum_clear(&untallied->sum);
	vec_free(&tallies->overflow);
	intern_clear(&tallies->overflow_keys);
}

void tallies_clear(struct tallies *tallies)
{
	clear_overflow(tallies);
	idmap_clear(&tallies->begun);
	idmap_clear(&tallies->ended);
}

static struct untallied *find_untallied(struct tallies *tallies, uint64_t key,
					struct trace_numbers values)
{
	AUTO_VEC value_buffer whole = { 0 };
	uint32_t id;

	vec_push(&whole, key);
	for (size_t i = 0; i < values.count; i++)
		vec_push(&whole, values.items[i]);
	id = intern_add(&tallies->overflow_keys, whole.items, whole.count * sizeof(key));
	vec_extend(&tallies->overflow, id);
	return &tallies->overflow.items[id - 1];
}

void tallies_add(struct tallies *tallies, const struct event_call *call, struct held_values *held)
{
	const struct valued_call valued = { .function = function_get(tallies->functions,
								     call->function),
					    .fate = CALL_COUNTED,
					    .tid = call->header.tid,
					    .error = call->error,
					    .start_ns = call->header.time_ns - call->duration_ns };
	struct untallied *untallied;

	if (!valued.function)
		return;
	untallied = find_untallied(tallies, CALL_TALLY_KEY(call->header.tid, call->function),
				   value_log_of_call(tallies->values, held, &valued));
	untallied->last_ns = call->header.time_ns;
	if (call->end == CALL_END_UNSEEN)
		untallied->sum.untimed++;
	else
		call_sum_add_call(
			&untallied->sum,
			&(struct trace_call){ .duration_ns = call->duration_ns,
					      .self_ns = call->self_ns,
					      .flags = call_end_flags(valued.function, call->end),
					      .error = call->error });
}

void tallies_changed(struct tallies *tallies, const struct target_change *change)
{
	LOCK_SCOPE(&tallies->lock);

	if (change->kind == CHANGE_THREAD || change->kind == CHANGE_EXEC)
		idmap_set(&tallies->begun, change->tid, change->time_ns);
	else if (change->kind == CHANGE_THREAD_EXIT)
		idmap_set(&tallies->ended, change->tid, change->time_ns + THREAD_END_SLACK_NS);
}

/* At `last_ns` the thread was alive, or was ending the calls that it would not return from. */
static void write_stats(struct tallies *tallies, uint64_t key, struct trace_call_stats stats,
			uint64_t filtered, uint64_t last_ns, uint64_t now_ns)
{
	const struct mode_host *host = tallies->functions->host;
	struct traced_function *function = function_get(tallies->functions, (uint32_t)key);
	struct trace_event event = { .kind = TRACE_CALL_STATS,
				     .thread = pipeline_exiting_thread(host->pipeline, key >> 32,
								       last_ns),
				     .time_ns = now_ns,
				     .call_stats = stats };

	if (!function)
		return;
	event.call_stats.function = function_trace_id(tallies->functions, function);
	trace_write(host->writer, &event, TRACE_QUEUED);
	trace_count_filtered(host->writer, MODE_CALLS, filtered);
	count_lost(host, stats.untimed, now_ns);
	call_sum_add_stats(&function->sum, &stats);
	if (stats.jumped)
		function_explain_jumps(tallies->functions, function);
}

static void write_tally(struct tallies *tallies, uint64_t key, struct call_tally *tally,
			uint64_t last_ns, uint64_t now_ns)
{
	const struct traced_function *function = function_get(tallies->functions, (uint32_t)key);
	uint64_t pairs[2 * CALL_TALLY_BUCKETS], error[2] = { tally->error, 0 };
	struct trace_call_stats stats = { .histogram.items = pairs };

	if (!function)
		return;
	for (uint32_t bucket = 0; bucket < CALL_TALLY_BUCKETS; bucket++) {
		uint32_t count = TAKE_COUNT(tally->buckets[bucket]);

		error[1] += count;
		if (function->kind == TRACED_INSTANT) {
			stats.instants += count;
		} else if (count) {
			pairs[stats.histogram.count++] = bucket;
			pairs[stats.histogram.count++] = count;
		}
	}
	stats.total_ns = TAKE_COUNT(tally->total_ns);
	stats.self_ns = TAKE_COUNT(tally->self_ns);
	stats.min_ns = TAKE_COUNT(tally->min_ns);
	stats.max_ns = TAKE_COUNT(tally->max_ns);
	stats.untimed = TAKE_COUNT(tally->untimed);
	stats.unwound = TAKE_COUNT(tally->unwound);
	stats.jumped = stats.jumped_untimed = TAKE_COUNT(tally->jumped);
	stats.errors = (struct trace_numbers){ error, tally->error ? 2 : 0 };
	stats.values = value_log_of_tally(tallies->values, function, tally);
	write_stats(tallies, key, stats, TAKE_COUNT(tally->filtered), last_ns, now_ns);
}

/* Returns all the times, and keeps only those that decoding has yet to reach. */
static struct idmap take_times(struct tallies *tallies, struct idmap *times, uint64_t now_ns)
{
	LOCK_SCOPE(&tallies->lock);
	struct idmap all = *times;

	*times = (struct idmap){ 0 };
	idmap_foreach(entry, &all)
		if (entry->value >= now_ns)
			idmap_set(times, entry->key, entry->value);
	return all;
}

/* A thread can go through any number of variants, so those that it has left make room. */
static void retire_if_idle(struct tallies *tallies, uint32_t slot, uint64_t key, bool was_used)
{
	if (key & CALL_TALLY_RETIRED)
		__atomic_store_n(&tallies->keys[slot], 0, __ATOMIC_RELEASE);
	else if (!was_used && tallies->kernel[slot].variant)
		__atomic_store_n(&tallies->keys[slot], key | CALL_TALLY_RETIRED, __ATOMIC_RELEASE);
}

void tallies_write(struct tallies *tallies, uint64_t now_ns)
{
	bool retires = clock_now() >= tallies->retired_ns + RETIREMENT_NS;
	CLEANUP(idmap_clear) struct idmap begun = take_times(tallies, &tallies->begun, now_ns);
	CLEANUP(idmap_clear) struct idmap ended = take_times(tallies, &tallies->ended, now_ns);

	for (uint32_t slot = 0; slot < CALL_TALLIES; slot++) {
		uint64_t held = __atomic_load_n(&tallies->keys[slot], __ATOMIC_RELAXED);
		uint64_t key = held & ~CALL_TALLY_RETIRED, last_ns, ended_ns;
		struct call_tally *tally = &tallies->kernel[slot];

		if (!key)
			continue;
		last_ns = __atomic_load_n(&tally->last_ns, __ATOMIC_ACQUIRE);
		/* Counts are ahead of events: the pipeline cannot yet tell whose these are. */
		if (idmap_get(&begun, key >> 32) > now_ns || (last_ns && tally->first_ns > now_ns))
			continue;
		if (last_ns) {
			last_ns = TAKE_COUNT(tally->last_ns);
			write_tally(tallies, key, tally, last_ns, now_ns);
		}
		/* A later call means that another thread has the tid by now. */
		ended_ns = idmap_get(&ended, key >> 32);
		if (ended_ns && ended_ns < now_ns && last_ns <= ended_ns)
			__atomic_store_n(&tallies->keys[slot], 0, __ATOMIC_RELEASE);
		else if (retires)
			retire_if_idle(tallies, slot, held, last_ns);
	}
	tallies->retired_ns = retires ? clock_now() : tallies->retired_ns;

	for (size_t i = 0; i < tallies->overflow.count; i++) {
		const struct intern_item *item = &tallies->overflow_keys.items.items[i];
		const struct untallied *untallied = &tallies->overflow.items[i];
		struct trace_call_stats stats = call_sum_stats(&untallied->sum);
		const uint64_t *key = item->data;

		stats.values = (struct trace_numbers){ key + 1, item->size / sizeof(*key) - 1 };
		write_stats(tallies, *key, stats,
			    untallied->sum.timed + untallied->sum.jumped_untimed,
			    untallied->last_ns, now_ns);
	}
	clear_overflow(tallies);
}
