/* Puts a pipeline together and takes it apart. Its events flow in sequencing.c. */
#include "base/alloc.h"
#include "base/io.h"
#include "base/thread.h"
#include "pipeline/state.h"
#include "target/target_map.h"

#include <bpf/libbpf.h>
#include <sys/mman.h>

#define CPUS_PER_WORKER 16
/* Bytes of events that may wait to be decoded, for root and for another user. */
#define BACKLOG_MAX (128 << 20)
#define USER_BACKLOG_MAX (16 << 20)

static void hurry(void *pipeline)
{
	pipeline_hurry(pipeline);
}

static void on_crowded(void *context, struct drainers *drainers, const struct batch *batches)
{
	ring_growth_want(((struct pipeline *)context)->ring_growth, drainers, batches);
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
		runtimes_new(core->runtime_processes, sources->spaces,
			     (struct runtimes_listener){ config->unwalked, config->context });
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

void pipeline_free(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	drainers_stop(pipeline->drainers);
	ring_growth_free(pipeline->ring_growth);
	drainers_free(pipeline->drainers);
	workers_free(pipeline->workers);
	merge_free(pipeline->merge);
	pipeline_take_inputs(pipeline);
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
