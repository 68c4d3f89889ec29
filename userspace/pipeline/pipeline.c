#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "pipeline/control.h"
#include "pipeline/core_object.h"
#include "pipeline/drainers.h"
#include "pipeline/merge.h"
#include "pipeline/process_history.h"
#include "pipeline/ring_growth.h"
#include "pipeline/workers.h"
#include "stacks/stacks.h"
#include "target/target_map.h"

#include <bpf/libbpf.h>
#include <sys/mman.h>

#define CPUS_PER_WORKER 16
/* Bytes of events that may wait to be decoded, for root and for another user. */
#define BACKLOG_MAX (128 << 20)
#define USER_BACKLOG_MAX (16 << 20)
/* An event gets its time a little before it reaches its ring, so the newest wait for stragglers. */
#define STRAGGLER_NS (2 * NS_PER_MS)
/* While events are left in a ring, this much of the backlog's oldest is taken to be before them. */
#define BACKLOG_STEP_NS (50 * NS_PER_MS)
/* How many changes may lie between an exec and the report of its command line. */
#define EXEC_LOOKAHEAD 256
#define NEVER UINT64_MAX

struct post {
	uint64_t time_ns;
	void (*run)(void *context);
	void *context;
};

/* What other threads have handed to the sequencer, each in time order. */
struct inputs {
	change_list changes;
	VEC(struct post) posts;
};

struct pipeline {
	struct pipeline_config config;
	struct core_object core;
	struct file_cache *files;
	struct watcher *watcher;
	struct drainers *drainers;
	struct ring_growth *ring_growth;
	struct workers *workers;
	_Atomic uint32_t process_count;
	_Atomic uint64_t processes_seen; /* also those that the kernel did not report */
	_Atomic uint64_t loads_ended;
	_Atomic size_t backlog;

	pthread_mutex_t lock;
	struct inputs incoming;
	uint64_t first_hurry_ns, last_hurry_ns; /* since the last collection; NEVER and 0 if none */

	/* The sequencer's own. */
	struct merge *merge;
	struct inputs inputs;
	size_t changes_applied, posts_run;
	uint64_t collected_ns, ready_ns, decoded_ns;
	struct process_history history;
	struct stacks stacks;
	bool seen_exec;
	bool targets_ran;	   /* since the last collection */
	uint32_t current_tid;	   /* of the event that is being decoded */
	struct ring_losses losses; /* written down so far */
	bool told_of_refusal;
};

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

static void hurry(void *pipeline)
{
	pipeline_hurry(pipeline);
}

static void on_crowded(void *context, struct drainers *drainers, const struct batch *batches)
{
	ring_growth_want(((struct pipeline *)context)->ring_growth, drainers, batches);
}

void pipeline_post(struct pipeline *pipeline, void (*run)(void *context), void *context)
{
	LOCK_SCOPE(&pipeline->lock);

	vec_push(&pipeline->incoming.posts, { note_hurry(pipeline), run, context });
}

static void on_loaded(void *context)
{
	struct pipeline *pipeline = context;

	runtimes_loaded(pipeline->stacks.sources.runtimes);
	pipeline->loads_ended++;
	wakeup_signal(pipeline->config.wakeup);
}

static void tell_of_change(struct pipeline *pipeline, const struct target_change *change)
{
	const struct stack_sources *sources = &pipeline->stacks.sources;

	space_history_apply(sources->spaces, change);
	kernel_tables_changed(sources->tables, change);
	runtimes_changed(sources->runtimes, change);
	pipeline->process_count += (change->kind == CHANGE_PROCESS) - (change->kind == CHANGE_EXIT);
	pipeline->processes_seen += change->kind == CHANGE_PROCESS;
	pipeline->config.changed(pipeline->config.context, change);
}

static void on_change(void *context, const struct target_change *change)
{
	struct pipeline *pipeline = context;
	struct target_change kept;

	if (change->kind != CHANGE_CONTAINER && change->kind != CHANGE_COMMAND)
		tell_of_change(pipeline, change);
	if (change->kind == CHANGE_MAP)
		return;

	/* The history of threads needs nothing of the mappings. */
	kept = target_change_copy(change);
	address_space_unref(TAKE(kept.space));
	LOCK_SCOPE(&pipeline->lock);
	vec_push(&pipeline->incoming.changes, kept);
}

int pipeline_new(const struct pipeline_config *config, struct pipeline **out, struct error *error)
{
	struct pipeline *pipeline = xmalloc(sizeof(*pipeline));
	struct stack_sources *sources = &pipeline->stacks.sources;
	struct core_object *core = &pipeline->core;
	size_t worker_count;
	int r;

	*pipeline = (struct pipeline){ .config = *config,
				       .core = *config->preloaded,
				       .lock = PTHREAD_MUTEX_INITIALIZER,
				       .first_hurry_ns = NEVER };
	*config->preloaded = (struct core_object){ 0 };
	r = core_object_open(core, config->target, config->rings, error);
	pipeline->ring_growth = ring_growth_new(core, config->notifier);
	worker_count = config->workers ?: howmany(core->cpu_count, CPUS_PER_WORKER);
	if (r == 0)
		r = drainers_new(
			&(struct drainers_config){
				core->rings, core->ring_fds, core->cpu_count + 1, worker_count,
				config->client ? USER_BACKLOG_MAX : BACKLOG_MAX, &pipeline->backlog,
				hurry, on_crowded, pipeline },
			&pipeline->drainers, error);
	if (r < 0) {
		ring_growth_free(pipeline->ring_growth);
		core_object_close(core);
		free(pipeline);
		return r;
	}
	pipeline->merge = merge_new(core->cpu_count + 1);
	pipeline->files = file_cache_new(&(struct file_cache_owner){
		config->store, config->client, config->notifier, on_loaded, pipeline });
	sources->spaces = space_history_new(pipeline->files);
	sources->tables =
		kernel_tables_new(core->unwind_spaces, core->unwind_blocks, sources->spaces);
	sources->runtimes =
		runtimes_new(core->runtime_processes, sources->spaces, config->notifier);
	pipeline->workers = workers_new(&(struct workers_config){
		*sources, worker_count, config->stack_offset, config->context,
		&pipeline->loads_ended, config->wakeup });
	*out = pipeline;
	return 0;
}

int pipeline_start(struct pipeline *pipeline, struct trace_writer *writer, struct error *error)
{
	const struct pipeline_config *config = &pipeline->config;
	struct watcher_config watch = { .spec = config->target,
					.files = pipeline->files,
					.targets_map = pipeline->core.targets,
					.cgroups_map = pipeline->core.target_cgroups,
					.cgroup_entries = pipeline->core.cgroup_entries,
					.lifecycle_map = pipeline->core.lifecycle,
					.reports_lost = pipeline->core.reports_lost,
					.forks_can_wait = pipeline->core.forks_can_wait,
					.pace = config->pace,
					.changed = on_change,
					.held_back = hurry,
					.context = pipeline };

	if (config->target->command_path && config->target->pid_count)
		pipeline->history.command_pid = config->target->pids[0].pid;
	pipeline->stacks.writer = writer;
	pipeline->stacks.namer = namer_new(writer, config->symbols, &pipeline->core.kernel_names);
	return watcher_new(&watch, &pipeline->watcher, error);
}

void pipeline_catch_up(struct pipeline *pipeline)
{
	watcher_catch_up(pipeline->watcher);
}

int pipeline_follow_replicas(struct pipeline *pipeline, struct error *error)
{
	return watcher_follow_replicas(pipeline->watcher, error);
}

bool pipeline_is_finding_runtimes(struct pipeline *pipeline)
{
	return pipeline->config.stack_offset &&
	       runtimes_are_loading(pipeline->stacks.sources.runtimes);
}

void pipeline_stop(struct pipeline *pipeline)
{
	watcher_free(TAKE(pipeline->watcher));
	file_cache_close(pipeline->files);
	workers_stop(pipeline->workers);
}

/* Moves what is incoming to the sequencer's own lists, and drops from those what it has used. */
static void take_inputs(struct pipeline *pipeline)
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

void pipeline_free(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	drainers_stop(pipeline->drainers);
	ring_growth_free(pipeline->ring_growth);
	drainers_free(pipeline->drainers);
	workers_free(pipeline->workers);
	merge_free(pipeline->merge);
	take_inputs(pipeline);
	vec_foreach(change, &pipeline->inputs.changes)
		target_change_release(change);
	vec_free(&pipeline->inputs.changes);
	vec_free(&pipeline->inputs.posts);
	process_history_clear(&pipeline->history);
	kernel_tables_free(pipeline->stacks.sources.tables);
	runtimes_free(pipeline->stacks.sources.runtimes);
	space_history_free(pipeline->stacks.sources.spaces);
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

const struct core_object *pipeline_core(const struct pipeline *pipeline)
{
	return &pipeline->core;
}

int pipeline_map_variables(const struct bpf_map *map, void *variables, struct error *error)
{
	if (mmap(variables, bpf_map__value_size(map), PROT_READ | PROT_WRITE,
		 MAP_SHARED | MAP_FIXED, bpf_map__fd(map), 0) == MAP_FAILED)
		return error_set(error, errno, "cannot map a BPF program's variables: %m");
	return 0;
}

uint64_t pipeline_strays(const struct pipeline *pipeline)
{
	return *pipeline->core.strays;
}

uint64_t pipeline_turnover(const struct pipeline *pipeline)
{
	return *pipeline->core.turnover + pipeline->processes_seen;
}

void pipeline_list_targets(const struct pipeline *pipeline, pid_list *pids)
{
	target_map_list(pipeline->config.target, pipeline->core.targets, pids);
}

void pipeline_let_forks_wait(struct pipeline *pipeline, bool on)
{
	*pipeline->core.forks_can_wait = on;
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

/* Hands over all that the rings have, once the changes that came before it are known. */
static bool collect(struct pipeline *pipeline)
{
	AUTO_VEC drained_list drained = { 0 };
	bool emptied = drainers_collect(pipeline->drainers, &drained);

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
	bool is_whole;

	pthread_mutex_lock(&pipeline->lock);
	pipeline->first_hurry_ns =
		pipeline->last_hurry_ns > until_ns ? pipeline->last_hurry_ns : NEVER;
	pthread_mutex_unlock(&pipeline->lock);
	is_whole = collect(pipeline);
	watcher_set_busy(pipeline->watcher, pipeline->targets_ran);
	pipeline->targets_ran = false;
	take_inputs(pipeline);
	workers_add(pipeline->workers, (struct work_item){ NULL, is_whole ? until_ns : 0 });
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
		const struct event_header *first;
		size_t size;

		if (item.batch) {
			merge_add(pipeline->merge, item.tag, item.batch);
			continue;
		}
		if (!item.tag && (first = merge_first(pipeline->merge, &size)))
			item.tag = MIN(first->time_ns + BACKLOG_STEP_NS, pipeline->collected_ns);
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
	for (take_inputs(pipeline); pipeline_has_posts(pipeline); take_inputs(pipeline))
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
	bool emptied = drainers_collect(pipeline->drainers, NULL);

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
		collect(pipeline);
	merge_visit(pipeline->merge, peek_at, &peek);
	workers_visit(pipeline->workers, peek_at, &peek);
}

bool pipeline_remembers(const struct pipeline *pipeline, uint64_t serial)
{
	return idmap_get(&pipeline->history.processes, serial);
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
	CLEANUP(space_span_release) struct space_span span;

	/* The history keeps the space at least until the next collection. */
	space_history_find(pipeline->stacks.sources.spaces, process->pid, pipeline->decoded_ns,
			   &span);
	return span.process == process ? span.space : NULL;
}

uint32_t pipeline_thread(struct pipeline *pipeline, uint32_t tid, uint64_t time_ns)
{
	struct past_thread *thread = find_thread(pipeline, tid, time_ns);

	return thread ? process_history_define(thread, pipeline->stacks.writer) : 0;
}

uint32_t pipeline_exiting_thread(struct pipeline *pipeline, uint32_t tid, uint64_t time_ns)
{
	struct past_thread *thread = process_history_thread(&pipeline->history, tid, time_ns, true);

	return thread ? process_history_define(thread, pipeline->stacks.writer) : 0;
}

const struct resolved_stack *pipeline_resolved_stack(const struct pipeline *pipeline,
						     const struct event_header *event, size_t size)
{
	const struct pipeline_config *config = &pipeline->config;
	size_t offset = config->stack_offset ? config->stack_offset(config->context, event) : size;

	return offset < size ? (const void *)((const char *)event + offset) : NULL;
}

uint32_t pipeline_stack(struct pipeline *pipeline, const struct event_header *event, size_t size)
{
	const struct resolved_stack *stack = pipeline_resolved_stack(pipeline, event, size);

	return stack ? stacks_define(&pipeline->stacks, stack, event->time_ns) : 0;
}

struct stacks *pipeline_stacks(struct pipeline *pipeline)
{
	return &pipeline->stacks;
}

uint32_t pipeline_function(struct pipeline *pipeline, struct mapped_file *file,
			   const struct symbol *symbol)
{
	return namer_function(pipeline->stacks.namer, file, symbol);
}
