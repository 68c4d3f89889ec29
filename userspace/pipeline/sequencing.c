/* Brings events, changes of the targets and posts into one time order. */
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "pipeline/state.h"

/* An event gets its time a little before it reaches its ring, so the newest wait for stragglers. */
#define STRAGGLER_NS (2 * NS_PER_MS)
/* A backlog at its bound still takes the events that are this close to its oldest. */
#define BACKLOG_STEP_NS (10 * NS_PER_MS)
/* How many changes may lie between an exec and the report of its command line. */
#define EXEC_LOOKAHEAD 256

/* Under the lock. Returns the time. */
static uint64_t note_hurry(struct pipeline *pipeline)
{
	pipeline->last_hurry_ns = clock_now();
	if (pipeline->first_hurry_ns == NEVER) {
		pipeline->first_hurry_ns = pipeline->last_hurry_ns;
		wakeup_signal(pipeline->config.wakeup);
	}
	return pipeline->last_hurry_ns;
}

void pipeline_hurry(struct pipeline *pipeline)
{
	LOCK_SCOPE(&pipeline->lock);

	note_hurry(pipeline);
}

void pipeline_post(struct pipeline *pipeline, void (*run)(void *context), void *context)
{
	LOCK_SCOPE(&pipeline->lock);

	vec_push(&pipeline->incoming.posts, { note_hurry(pipeline), run, context });
}

void pipeline_take_inputs(struct pipeline *pipeline)
{
	LOCK_SCOPE(&pipeline->lock);

	vec_drop_first(&pipeline->inputs.changes, pipeline->changes_applied);
	vec_drop_first(&pipeline->inputs.posts, pipeline->posts_run);
	pipeline->changes_applied = pipeline->posts_run = 0;
	vec_foreach(change, &pipeline->incoming.changes)
		vec_push(&pipeline->inputs.changes, *change);
	vec_foreach(post, &pipeline->incoming.posts)
		vec_push(&pipeline->inputs.posts, *post);
	vec_free(&pipeline->incoming.changes);
	vec_free(&pipeline->incoming.posts);
}

/* Hands over all that the rings have, once the changes that came before it are known. */
static bool collect(struct pipeline *pipeline, uint64_t needed_ns)
{
	AUTO_VEC drained_list drained = { 0 };
	bool emptied = drainers_collect(pipeline->drainers, needed_ns, &drained);

	/* These count while the watcher catches up, which can take a while. */
	vec_foreach(each, &drained)
		pipeline->backlog += each->batch->size;
	watcher_catch_up(pipeline->watcher);
	vec_foreach(each, &drained)
		workers_add(pipeline->workers, (struct work_item){ each->batch, each->ring });
	return emptied;
}

/* When the events up to `due_ns`, and those that somebody is in a hurry for, can be collected. */
static uint64_t collection_time(struct pipeline *pipeline, uint64_t due_ns)
{
	LOCK_SCOPE(&pipeline->lock);
	uint64_t wanted_ns =
		MIN(pipeline->first_hurry_ns, due_ns > pipeline->collected_ns ? due_ns : NEVER);

	return wanted_ns == NEVER ? NEVER : wanted_ns + STRAGGLER_NS;
}

/* An item without a batch ends each collection. Its tag is the time up to which that is whole. */
static void collect_until(struct pipeline *pipeline, uint64_t until_ns)
{
	size_t size;
	const struct event_header *oldest = merge_first(pipeline->merge, &size);
	uint64_t needed_ns =
		MIN((oldest ? oldest->time_ns : pipeline->ready_ns) + BACKLOG_STEP_NS, until_ns);
	bool is_whole;

	pthread_mutex_lock(&pipeline->lock);
	pipeline->first_hurry_ns =
		pipeline->last_hurry_ns > until_ns ? pipeline->last_hurry_ns : NEVER;
	pthread_mutex_unlock(&pipeline->lock);
	is_whole = collect(pipeline, needed_ns);
	watcher_set_busy(pipeline->watcher, pipeline->targets_ran);
	pipeline->targets_ran = false;
	pipeline_take_inputs(pipeline);
	workers_add(pipeline->workers, (struct work_item){ NULL, is_whole ? until_ns : needed_ns });
	pipeline->collected_ns = until_ns;
	if (!is_whole)
		pipeline_hurry(pipeline);
	space_history_expire(pipeline->stacks.sources.spaces, pipeline->decoded_ns);
}

static void merge_finished_batches(struct pipeline *pipeline)
{
	struct work_item item;

	workers_retry(pipeline->workers);
	while (workers_take(pipeline->workers, &item)) {
		if (item.batch)
			merge_add(pipeline->merge, item.tag, item.batch);
		else
			pipeline->ready_ns = MAX(pipeline->ready_ns, item.tag);
	}
	pipeline->backlog = workers_bytes(pipeline->workers) + merge_bytes(pipeline->merge);
}

bool pipeline_write_names(struct pipeline *pipeline)
{
	return namer_poll(pipeline->stacks.namer);
}

struct pipeline_progress pipeline_advance(struct pipeline *pipeline, uint64_t due_ns)
{
	uint64_t now = clock_now();

	if (now >= collection_time(pipeline, due_ns))
		collect_until(pipeline, now - STRAGGLER_NS);
	merge_finished_batches(pipeline);
	return (struct pipeline_progress){ pipeline->ready_ns, collection_time(pipeline, due_ns) };
}

/* The kernel names the new program first. Its events would belong to no command line meanwhile. */
static void anticipate_command(const change_list *changes, size_t exec)
{
	for (size_t i = exec + 1; i < MIN(changes->count, exec + EXEC_LOOKAHEAD); i++) {
		const struct target_change *later = &changes->items[i];

		if (later->process != changes->items[exec].process ||
		    (later->kind != CHANGE_COMMAND && later->kind != CHANGE_EXEC))
			continue;
		changes->items[exec].command = later->command ? xstrdup(later->command) : NULL;
		return;
	}
}

static void apply_changes(struct pipeline *pipeline, uint64_t time_ns)
{
	const change_list *changes = &pipeline->inputs.changes;

	pipeline->decoded_ns = MAX(pipeline->decoded_ns, time_ns);
	for (; pipeline->changes_applied < changes->count; pipeline->changes_applied++) {
		struct target_change *change = &changes->items[pipeline->changes_applied];

		if (change->time_ns > time_ns)
			break;
		pipeline->seen_exec |= change->kind == CHANGE_EXEC;
		if (change->kind == CHANGE_EXEC && pipeline->config.target->command_lines)
			anticipate_command(changes, pipeline->changes_applied);
		process_history_apply(&pipeline->history, change);
		target_change_release(change);
	}
}

static bool run_post(struct pipeline *pipeline, uint64_t until_ns)
{
	struct post post;

	if (pipeline->posts_run == pipeline->inputs.posts.count ||
	    pipeline->inputs.posts.items[pipeline->posts_run].time_ns > until_ns)
		return false;
	post = pipeline->inputs.posts.items[pipeline->posts_run++];
	apply_changes(pipeline, post.time_ns);
	post.run(post.context);
	return true;
}

bool pipeline_has_posts(const struct pipeline *pipeline)
{
	return pipeline->posts_run < pipeline->inputs.posts.count;
}

void pipeline_flush_posts(struct pipeline *pipeline)
{
	for (pipeline_take_inputs(pipeline); pipeline_has_posts(pipeline);
	     pipeline_take_inputs(pipeline))
		while (run_post(pipeline, NEVER))
			continue;
}

bool pipeline_decode_next(struct pipeline *pipeline, uint64_t until_ns)
{
	size_t size;
	const struct event_header *event = merge_first(pipeline->merge, &size);

	if (run_post(pipeline, event ? MIN(event->time_ns, until_ns) : until_ns))
		return true;
	if (!event || event->time_ns >= until_ns)
		return false;
	apply_changes(pipeline, event->time_ns);
	pipeline->current_tid = event->tid;
	pipeline->targets_ran |= event->mode != EVENT_MODE_CORE;
	if (event->mode == EVENT_MODE_CORE && event->kind == CORE_RUNTIME)
		runtimes_decode(pipeline->stacks.sources.runtimes, event, size);
	else
		pipeline->config.decode(pipeline->config.context, event, size);
	pipeline->current_tid = 0;
	merge_pop(pipeline->merge);
	return true;
}

static void write_losses(struct pipeline *pipeline, uint64_t time_ns)
{
	struct ring_losses losses = core_object_losses(&pipeline->core);

	for (int mode = 0; mode < MODE_COUNT; mode++) {
		struct trace_event event = { .kind = TRACE_LOST,
					     .time_ns = time_ns,
					     .lost.mode = mode };

		if (losses.count[mode] <= pipeline->losses.count[mode])
			continue;
		event.lost.count = losses.count[mode] - pipeline->losses.count[mode];
		pipeline->losses.count[mode] = losses.count[mode];
		trace_write(pipeline->stacks.writer, &event, TRACE_QUEUED);
	}
	if (*pipeline->core.targets_refused && !pipeline->told_of_refusal) {
		pipeline->told_of_refusal = true;
		notify(pipeline->config.notifier,
		       "some new processes are not traced: the list holds %d at most; use --all",
		       TARGETS_MAX);
	}
}

void pipeline_settle(struct pipeline *pipeline, uint64_t time_ns)
{
	apply_changes(pipeline, time_ns);
	write_losses(pipeline, time_ns);
}

void pipeline_forget(struct pipeline *pipeline, uint64_t time_ns)
{
	runtimes_expire(pipeline->stacks.sources.runtimes, time_ns);
	process_history_expire(&pipeline->history, time_ns);
	file_cache_sweep(pipeline->files, clock_now());
}

bool pipeline_drain(struct pipeline *pipeline)
{
	bool emptied = drainers_collect(pipeline->drainers, 0, NULL);

	if (!emptied)
		pipeline_hurry(pipeline);
	return emptied;
}

struct peek {
	enum mode mode;
	event_visitor visit;
	void *context;
};

static void peek_at(void *context, const struct event_header *event, size_t size)
{
	const struct peek *peek = context;

	if (event->mode == peek->mode)
		peek->visit(peek->context, event, size);
}

void pipeline_peek(struct pipeline *pipeline, enum mode mode, event_visitor visit, void *context)
{
	struct peek peek = { mode, visit, context };

	if (pipeline->watcher)
		collect(pipeline, 0);
	merge_visit(pipeline->merge, peek_at, &peek);
	workers_visit(pipeline->workers, peek_at, &peek);
}
