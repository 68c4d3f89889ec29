#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "pipeline/control.h"
#include "pipeline/core_object.h"
#include "pipeline/process_history.h"
#include "pipeline/workers.h"
#include "stacks/stacks.h"
#include "target/target_map.h"

#define CPUS_PER_WORKER 16
/* Bytes of events that may wait to be decoded, for root and for another user. */
#define BACKLOG_MAX (128 << 20)
#define USER_BACKLOG_MAX (16 << 20)

struct post {
	uint64_t time_ns;
	void (*run)(void *context);
	void *context;
};

struct pipeline {
	pthread_mutex_t lock;
	VEC(struct post) posts;
	size_t posts_run;
	struct pipeline_config config;
	struct core_object core;
	struct workers *workers;
	struct merge *merge;
	struct file_cache *files;
	struct watcher *watcher;
	struct stacks stacks;

	/* The kernel's tables know them all, the modes the first `told`, the history `applied`. */
	change_list changes;
	size_t told, applied;
	struct process_history history;
	uint32_t process_count;
	bool seen_exec;
	uint32_t current_tid; /* of the event that is being decoded */

	struct ring_losses losses; /* written down so far */
	bool told_of_refusal;
};

static void take_changes(struct pipeline *pipeline, bool busy)
{
	size_t known = pipeline->changes.count;

	kernel_tables_resume(pipeline->stacks.tables);
	watcher_take(pipeline->watcher, &pipeline->changes, busy);
	for (size_t i = known; i < pipeline->changes.count; i++)
		kernel_tables_changed(pipeline->stacks.tables, &pipeline->changes.items[i]);
}

static void foresee(void *stacks, const struct event_header *event, size_t size)
{
	size_t at = event->stack_at * sizeof(uint64_t);

	if (at && at < size)
		stacks_foresee(stacks, (const void *)((const char *)event + at), size - at);
}

/*
 * Reading a file's names can take seconds. If the kernel had to ship every stack for that long, it
 * would fill the backlog and then the rings, so it goes on getting its tables.
 */
static void while_loading(void *context)
{
	struct pipeline *pipeline = context;

	if (!pipeline->stacks.naming)
		return;
	pipeline->stacks.naming = false; /* unwind tables are loaded too */
	take_changes(pipeline, true);
	if (pipeline->config.pace == WATCH_EAGER && pipeline->told < pipeline->changes.count)
		wakeup_signal(pipeline->config.wakeup);
	workers_visit_newest(pipeline->workers, foresee, &pipeline->stacks);
	pipeline->stacks.naming = true;
}

int pipeline_new(const struct pipeline_config *config, struct pipeline **out, struct error *error)
{
	struct pipeline *pipeline = xcalloc(1, sizeof(*pipeline));
	struct core_object *core = &pipeline->core;
	int r;

	pipeline->config = *config;
	r = core_object_open(core, config->target, config->ring_size, error);
	if (r == 0)
		r = workers_new(core->rings, core->ring_fds, core->cpu_count,
				config->workers ?: howmany(core->cpu_count, CPUS_PER_WORKER),
				config->client ? USER_BACKLOG_MAX : BACKLOG_MAX, config->wakeup,
				&pipeline->workers, error);
	if (r < 0) {
		pipeline_free(pipeline);
		return r;
	}
	pipeline->merge = merge_new(core->cpu_count);
	pipeline->files = file_cache_new(config->client, config->notifier);
	if (config->pace != WATCH_SPARSE)
		file_cache_set_meanwhile(pipeline->files,
					 (struct meanwhile){ while_loading, pipeline });
	pipeline->stacks.tables = kernel_tables_new(core->unwind_spaces, core->unwind_blocks);
	pipeline->stacks.runtimes = runtimes_new(core->runtime_processes, config->notifier);
	pipeline->stacks.jit =
		(struct jit_names){ .client = config->client, .notifier = config->notifier };
	*out = pipeline;
	return 0;
}

static void on_mapped(void *context, const struct target_change *change)
{
	struct stacks *stacks = context;

	if (change->mapping->replaced_ns)
		kernel_tables_revoke(stacks->tables, change->process->pid);
	runtimes_hurry(stacks->runtimes, change);
}

int pipeline_start(struct pipeline *pipeline, struct trace_writer *writer, struct error *error)
{
	const struct pipeline_config *config = &pipeline->config;
	struct watcher_config watch = { .spec = config->target,
					.files = pipeline->files,
					.targets_map = pipeline->core.targets,
					.lifecycle_map = pipeline->core.lifecycle,
					.reports_lost = pipeline->core.reports_lost,
					.wakeup = config->wakeup,
					.mapped = on_mapped,
					.context = &pipeline->stacks,
					.pace = config->pace };

	pipeline->stacks.writer = writer;
	pipeline->stacks.namer = namer_new(writer, config->symbols, &pipeline->core.kernel_names);
	return watcher_new(&watch, &pipeline->watcher, error);
}

void pipeline_free(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	watcher_free(pipeline->watcher);
	workers_free(pipeline->workers);
	merge_free(pipeline->merge);
	vec_foreach(change, &pipeline->changes)
		target_change_release(change);
	vec_free(&pipeline->changes);
	vec_free(&pipeline->posts);
	process_history_clear(&pipeline->history);
	kernel_tables_free(pipeline->stacks.tables);
	runtimes_free(pipeline->stacks.runtimes);
	namer_free(pipeline->stacks.namer);
	stacks_clear(&pipeline->stacks);
	file_cache_free(pipeline->files);
	core_object_close(&pipeline->core);
	free(pipeline);
}

int pipeline_load(struct pipeline *pipeline, struct bpf_object *object, const char *what,
		  struct error *error)
{
	return core_object_share(&pipeline->core, object, what, error);
}

uint64_t pipeline_strays(const struct pipeline *pipeline)
{
	return *pipeline->core.strays;
}

struct mapped_file *pipeline_open_file(struct pipeline *pipeline, pid_t pid, const char *path)
{
	struct root *root = root_of(proc_live_thread(pid), NULL);
	struct mapped_file *file = file_cache_get_path(pipeline->files, root, path);
	int failure = errno;

	root_unref(root);
	errno = failure;
	return file;
}

static void tell_changes(struct pipeline *pipeline)
{
	size_t count = pipeline->changes.count;

	for (size_t i = pipeline->told; i < count; i++)
		runtimes_changed(pipeline->stacks.runtimes, &pipeline->changes.items[i]);
	while (pipeline->told < count) {
		/* A copy, since the list can grow while a mode has a stack named. */
		struct target_change change = pipeline->changes.items[pipeline->told++];

		pipeline->process_count +=
			(change.kind == CHANGE_PROCESS) - (change.kind == CHANGE_EXIT);
		pipeline->config.changed(pipeline->config.context, &change);
	}
}

uint64_t pipeline_collect(struct pipeline *pipeline)
{
	change_list *changes = &pipeline->changes;
	uint64_t now = clock_now();
	size_t size;

	if (pipeline->applied) {
		changes->count -= pipeline->applied;
		memmove(changes->items, changes->items + pipeline->applied,
			changes->count * sizeof(*changes->items));
		pipeline->told -= pipeline->applied;
		pipeline->applied = 0;
	}
	/* With events left in a ring, only the backlog's oldest are sure to be ahead of them. */
	if (!workers_collect(pipeline->workers, pipeline->merge) &&
	    merge_first(pipeline->merge, &size))
		now = MIN(now, merge_first(pipeline->merge, &size)->time_ns + 50 * NS_PER_MS);
	take_changes(pipeline, false);
	tell_changes(pipeline);
	return now;
}

static void apply_changes(struct pipeline *pipeline, uint64_t time_ns)
{
	for (; pipeline->applied < pipeline->told; pipeline->applied++) {
		struct target_change *change = &pipeline->changes.items[pipeline->applied];

		if (change->time_ns > time_ns)
			break;
		pipeline->seen_exec |= change->kind == CHANGE_EXEC;
		process_history_apply(&pipeline->history, change);
		jit_names_apply(&pipeline->stacks.jit, change);
		target_change_release(change);
	}
	jit_names_advance(&pipeline->stacks.jit, time_ns);
}

void pipeline_post(struct pipeline *pipeline, void (*run)(void *context), void *context)
{
	LOCK_SCOPE(&pipeline->lock);

	vec_push(&pipeline->posts, { clock_now(), run, context });
}

static bool run_post(struct pipeline *pipeline, uint64_t until_ns)
{
	struct post post = { 0 };

	pthread_mutex_lock(&pipeline->lock);
	if (pipeline->posts_run == pipeline->posts.count)
		pipeline->posts_run = pipeline->posts.count = 0;
	else if (pipeline->posts.items[pipeline->posts_run].time_ns <= until_ns)
		post = pipeline->posts.items[pipeline->posts_run++];
	pthread_mutex_unlock(&pipeline->lock);
	if (!post.run)
		return false;
	apply_changes(pipeline, post.time_ns);
	post.run(post.context);
	return true;
}

void pipeline_flush_posts(struct pipeline *pipeline)
{
	while (run_post(pipeline, UINT64_MAX))
		continue;
}

uint64_t pipeline_decode_next(struct pipeline *pipeline, uint64_t until_ns)
{
	size_t size;
	const struct event_header *event = merge_first(pipeline->merge, &size);
	uint64_t time_ns;

	if (run_post(pipeline, event ? MIN(event->time_ns, until_ns) : until_ns))
		return 1;
	if (!event || event->time_ns >= until_ns)
		return 0;
	time_ns = event->time_ns;
	apply_changes(pipeline, time_ns);
	pipeline->current_tid = event->tid;
	if (event->mode == EVENT_MODE_CORE && event->kind == CORE_RUNTIME)
		runtimes_decode(pipeline->stacks.runtimes, event, size);
	else
		pipeline->config.decode(pipeline->config.context, event, size);
	pipeline->current_tid = 0;
	merge_pop(pipeline->merge);
	return time_ns ?: 1;
}

bool pipeline_has_events(const struct pipeline *pipeline)
{
	return merge_bytes(pipeline->merge) > 0;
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
	runtimes_expire(pipeline->stacks.runtimes, time_ns);
	process_history_expire(&pipeline->history, time_ns);
	file_cache_sweep(pipeline->files, clock_now());
}

bool pipeline_has_target(const struct pipeline *pipeline, pid_t pid)
{
	return target_map_has(pipeline->core.targets, pid);
}

uint32_t pipeline_process_count(const struct pipeline *pipeline)
{
	return pipeline->process_count;
}

const struct bpf_program *pipeline_counting_program(const struct pipeline *pipeline)
{
	return pipeline->core.counting;
}

bool pipeline_drain(struct pipeline *pipeline)
{
	return workers_collect(pipeline->workers, pipeline->merge);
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
	pipeline_drain(pipeline);
	merge_visit(pipeline->merge, peek_at, &(struct peek){ mode, visit, context });
}

static struct past_thread *find_thread(struct pipeline *pipeline, uint32_t tid, uint64_t time_ns)
{
	return process_history_thread(&pipeline->history, tid, time_ns,
				      tid == pipeline->current_tid);
}

struct process *pipeline_process(struct pipeline *pipeline, uint32_t tid, uint64_t time_ns)
{
	struct past_thread *thread = find_thread(pipeline, tid, time_ns);

	return thread ? thread->owner->process : NULL;
}

bool pipeline_before_command(const struct pipeline *pipeline)
{
	return pipeline->config.target->command_path && !pipeline->seen_exec;
}

const struct address_space *pipeline_space(struct pipeline *pipeline, const struct process *process)
{
	const struct past_process *past =
		idmap_get_pointer(&pipeline->history.processes, process->serial);

	return past ? past->space : NULL;
}

uint32_t pipeline_thread(struct pipeline *pipeline, uint32_t tid, uint64_t time_ns)
{
	struct past_thread *thread = find_thread(pipeline, tid, time_ns);

	return thread ? process_history_define(thread, pipeline->stacks.writer) : 0;
}

uint32_t pipeline_stack(struct pipeline *pipeline, const struct event_header *event, size_t size,
			size_t head_size)
{
	struct past_thread *thread = find_thread(pipeline, event->tid, event->time_ns);

	return stacks_define(&pipeline->stacks, thread ? thread->owner->process : NULL,
			     thread ? thread->owner->space : NULL,
			     (const void *)((const char *)event + head_size),
			     size - MIN(size, head_size));
}

uint32_t pipeline_function(struct pipeline *pipeline, struct mapped_file *file, uint64_t offset)
{
	return namer_function(pipeline->stacks.namer, file, offset);
}
