#include "probes/debugger_watch.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/io.h"
#include "base/thread.h"
#include "bpf/abi/events_probe.h"
#include "pipeline/bell.h"
#include "pipeline/kernel_support.h"
#include "pipeline/kernel_types.h"
#include "pipeline/task_iterator.h"

#include "debuggers.skel.h"

#include <fcntl.h>

/* Nothing tells of a debugger's leaving, so while there is one the list is made this often. */
#define POLL_MS 100
#define THREADS_PER_READ 256

typedef VEC(struct debugged_thread) thread_list;

struct debugger_watch {
	const struct mode_host *host;
	struct debuggers_bpf *skeleton;
	struct bell *bell;
	thread_list threads; /* from which the last list was made */

	pthread_mutex_t lock;
	debugged_list list;
	bool is_new;
};

void debugged_list_clear(debugged_list *list)
{
	vec_foreach(process, list) {
		vec_foreach(map, &process->mappings)
			free((char *)map->path);
		vec_free(&process->mappings);
	}
	vec_free(list);
}

bool debugged_process_maps(const struct debugged_process *process, const struct file_identity *file)
{
	vec_foreach(map, &process->mappings)
		if (file_identity_matches(file, map))
			return true;
	return false;
}

static void list_threads(const struct debugger_watch *watch, thread_list *threads)
{
	AUTO_CLOSE int round = task_iterator_begin(watch->skeleton->links.tracectl_debugged);
	ssize_t size;

	do {
		vec_reserve(threads, threads->count + THREADS_PER_READ);
		size = read(round, threads->items + threads->count,
			    THREADS_PER_READ * sizeof(*threads->items));
		threads->count += MAX(size, 0) / sizeof(*threads->items);
	} while (size > 0 || (size < 0 && errno == EAGAIN));
}

static void keep_mapping(void *context, const struct map_report *map)
{
	struct debugged_process *process = context;
	struct map_report copy = *map;

	copy.path = xstrdup(map->path);
	vec_push(&process->mappings, copy);
}

static void publish(struct debugger_watch *watch, debugged_list list)
{
	LOCK_SCOPE(&watch->lock);

	debugged_list_clear(&watch->list);
	watch->list = list;
	watch->is_new = true;
	mode_wake(watch->host);
}

static void refresh(struct debugger_watch *watch)
{
	CLEANUP(idmap_clear) struct idmap listed = { 0 };
	thread_list threads = { 0 };
	debugged_list list = { 0 };
	bool is_same;

	list_threads(watch, &threads);
	is_same = threads.count == watch->threads.count &&
		  (!threads.count || memcmp(threads.items, watch->threads.items,
					    threads.count * sizeof(*threads.items)) == 0);
	vec_free(&watch->threads);
	watch->threads = threads;
	if (is_same)
		return;
	vec_foreach(thread, &threads) {
		struct debugged_process process = { .pid = thread->pid,
						    .has_had_probes = thread->has_had_probes };

		if (idmap_get(&listed, thread->pid))
			continue;
		idmap_set(&listed, thread->pid, true);
		proc_visit_maps(thread->tid, keep_mapping, &process);
		vec_push(&list, process);
	}
	publish(watch, list);
}

static int on_bell(void *context)
{
	struct debugger_watch *watch = context;

	refresh(watch);
	return watch->threads.count ? POLL_MS : -1;
}

static int start(struct debugger_watch *watch, struct error *error)
{
	const char *what = "the watch for debuggers";
	int r;

	watch->skeleton = debuggers_bpf__open_opts(kernel_types_options());
	if (!watch->skeleton)
		return kernel_support_explain(errno, what, error);
	r = pipeline_load(watch->host->pipeline, watch->skeleton->obj, what, error);
	if (r < 0)
		return r;
	r = debuggers_bpf__attach(watch->skeleton);
	if (r < 0)
		return kernel_support_explain(r, what, error);
	refresh(watch);
	r = bell_listen("debuggers", bpf_map__fd(watch->skeleton->maps.debugger_bell), on_bell,
			watch, &watch->bell);
	return r < 0 ? error_set(error, r, "cannot start %s: %m", what) : 0;
}

int debugger_watch_new(const struct mode_host *host, struct debugger_watch **out,
		       struct error *error)
{
	struct debugger_watch *watch = xmalloc(sizeof(*watch));
	int r;

	*watch = (struct debugger_watch){ .host = host, .lock = PTHREAD_MUTEX_INITIALIZER };
	r = start(watch, error);
	if (r < 0) {
		debugger_watch_free(watch);
		return r;
	}
	*out = watch;
	return 0;
}

void debugger_watch_free(struct debugger_watch *watch)
{
	if (!watch)
		return;
	bell_free(watch->bell);
	debuggers_bpf__destroy(watch->skeleton);
	debugged_list_clear(&watch->list);
	vec_free(&watch->threads);
	free(watch);
}

int debugger_watch_targets_fd(const struct debugger_watch *watch)
{
	return bpf_map__fd(watch->skeleton->maps.targets);
}

bool debugger_watch_take(struct debugger_watch *watch, debugged_list *list)
{
	LOCK_SCOPE(&watch->lock);

	if (!watch->is_new)
		return false;
	debugged_list_clear(list);
	*list = watch->list;
	watch->list = (debugged_list){ 0 };
	watch->is_new = false;
	return true;
}

bool process_is_debugged(pid_t pid)
{
	AUTO_FREE char *status = NULL;

	return read_file_at(AT_FDCWD, proc_path(pid, "status").text, 1 << 20, &status, NULL) == 0 &&
	       !strstr(status, "\nTracerPid:\t0\n");
}
