#include "runtimes/runtimes.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/intern.h"
#include "base/text.h"
#include "base/thread.h"
#include "runtimes/unwalked.h"

#include <bpf/bpf.h>

#define NOTICES_MAX 1000

#define RUNTIME_OPS(kind, name) [kind] = &name##_ops,
static const struct runtime_ops *const all[RUNTIME_COUNT] = { RUNTIMES(RUNTIME_OPS) };

/* What has become of a process since its last exec. */
enum {
	PROCESS_CONSIDERED = 1 << 0, /* its program is looked into, whatever its name */
	PROCESS_WAITING = 1 << 1,    /* for a file to be read */
	PROCESS_DESCRIBED = 1 << 2,  /* to the kernel */
};

struct runtimes {
	int map;
	struct space_history *spaces;
	struct runtimes_listener listener;
	struct frame_names names;

	pthread_mutex_t lock;
	struct idmap processes; /* those flags, by pid */
	pid_list waiting;
	struct intern told;
};

struct runtimes *runtimes_new(int processes_map, struct space_history *spaces,
			      struct runtimes_listener listener)
{
	struct runtimes runtimes = { .map = processes_map,
				     .spaces = spaces,
				     .listener = listener,
				     .lock = PTHREAD_MUTEX_INITIALIZER };

	return xmemdup(&runtimes, sizeof(runtimes));
}

void runtimes_free(struct runtimes *runtimes)
{
	if (!runtimes)
		return;
	frame_names_clear(&runtimes->names);
	idmap_clear(&runtimes->processes);
	vec_free(&runtimes->waiting);
	intern_clear(&runtimes->told);
	free(runtimes);
}

bool runtimes_replace_generated_frames(enum runtime_kind kind)
{
	return all[kind]->replaces_generated_frames;
}

static bool has_its_name(const struct runtime_ops *runtime, const char *name)
{
	for (const char *const *prefix = runtime->file_prefixes; *prefix; prefix++)
		if (**prefix == *name && text_after(name, *prefix))
			return true;
	return false;
}

const char *runtimes_language_of(const char *path)
{
	for (size_t kind = 0; kind < ARRAY_SIZE(all); kind++)
		if (all[kind] && has_its_name(all[kind], path_base(path)))
			return all[kind]->name;
	return NULL;
}

/* What a notice is about. */
struct subject {
	struct runtimes *runtimes;
	const char *path;
};

/* Each process of one program would repeat it. */
static void tell_once(void *context, const char *text)
{
	const struct subject *subject = context;
	struct runtimes *runtimes = subject->runtimes;
	uint32_t told = intern_count(&runtimes->told);

	if (runtimes->listener.unwalked && told < NOTICES_MAX &&
	    intern_string(&runtimes->told, text) > told)
		runtimes->listener.unwalked(runtimes->listener.context, text, subject->path);
}

#define NOTIFIER_FOR(runtimes, path) \
	(&(struct notifier){ tell_once, &(struct subject){ runtimes, path } })

static void tell_if_unwalked(struct runtimes *runtimes, const struct mapping *mapping)
{
	const char *path = mapping->file ? mapped_file_path(mapping->file) : NULL;

	if (path)
		unwalked_runtime_tell(path, NOTIFIER_FOR(runtimes, path));
}

/* Returns the flags that the process gains. */
static unsigned int try_mapping(struct runtimes *runtimes, pid_t pid, const struct mapping *mapping,
				bool by_any_name)
{
	const char *path = mapping->file ? mapped_file_path(mapping->file) : NULL;
	const char *name = path ? path_base(path) : NULL;

	for (int kind = 0; name && kind < RUNTIME_COUNT; kind++) {
		const struct runtime_ops *runtime = all[kind];
		struct runtime_process described = { 0 };
		void *part;

		/* A file that has been looked into once is known in every process from then on. */
		if (!by_any_name && !has_its_name(runtime, name) &&
		    mapped_file_part_state(mapping->file, runtime->file_part) != PART_READY)
			continue;
		if (mapped_file_try_part(mapping->file, runtime->file_part, &part) == -EINPROGRESS)
			return PROCESS_WAITING;
		if (!part ||
		    !runtime->describe(part, mapping, NOTIFIER_FOR(runtimes, path), &described))
			continue;
		described.kind = kind;
		if (bpf_map_update_elem(runtimes->map, &pid, &described, BPF_ANY) < 0)
			notify(NOTIFIER_FOR(runtimes, ""),
			       "pid %d gets only native frames: there are too many interpreters",
			       pid);
		return PROCESS_DESCRIBED;
	}
	return 0;
}

/* Under the lock. Looks at one mapping, or without one at all that the process has now. */
static void examine(struct runtimes *runtimes, pid_t pid, const struct mapping *only)
{
	CLEANUP(space_span_release) struct space_span now = { 0 };
	unsigned int before = idmap_get(&runtimes->processes, pid), flags = before;

	if (flags & PROCESS_DESCRIBED)
		return;
	if (only && flags & PROCESS_CONSIDERED)
		tell_if_unwalked(runtimes, only);
	if (only)
		flags |= try_mapping(runtimes, pid, only, false);
	else
		space_history_find(runtimes->spaces, pid, UINT64_MAX, &now);
	for (size_t i = 0; now.space && i < now.space->count && !(flags & PROCESS_DESCRIBED); i++) {
		const struct mapping *mapping = &now.space->mappings[i];

		if (flags & PROCESS_CONSIDERED)
			tell_if_unwalked(runtimes, mapping);
		flags |= try_mapping(runtimes, pid, mapping,
				     flags & PROCESS_CONSIDERED &&
					     mapping->file == now.space->executable);
	}
	if (flags & ~before & PROCESS_WAITING)
		vec_push(&runtimes->waiting, pid);
	idmap_set(&runtimes->processes, pid, only || now.space ? flags : 0);
}

void runtimes_changed(struct runtimes *runtimes, const struct target_change *change)
{
	LOCK_SCOPE(&runtimes->lock);
	pid_t pid = change->process->pid;
	unsigned int flags = idmap_get(&runtimes->processes, pid);

	if (change->kind == CHANGE_THREAD || change->kind == CHANGE_THREAD_EXIT)
		return;
	if (change->kind != CHANGE_MAP)
		idmap_remove(&runtimes->processes, pid);
	examine(runtimes, pid, change->mapping);
	if (flags & ~idmap_get(&runtimes->processes, pid) & PROCESS_DESCRIBED)
		bpf_map_delete_elem(runtimes->map, &pid);
}

void runtimes_consider(struct runtimes *runtimes, pid_t pid)
{
	LOCK_SCOPE(&runtimes->lock);
	unsigned int flags = idmap_get(&runtimes->processes, pid);

	if (flags & PROCESS_CONSIDERED)
		return;
	idmap_set(&runtimes->processes, pid, flags | PROCESS_CONSIDERED);
	examine(runtimes, pid, NULL);
}

void runtimes_loaded(struct runtimes *runtimes)
{
	LOCK_SCOPE(&runtimes->lock);
	AUTO_VEC pid_list waiting = runtimes->waiting;

	runtimes->waiting = (pid_list){ 0 };
	vec_foreach(pid, &waiting) {
		idmap_set(&runtimes->processes, *pid,
			  idmap_get(&runtimes->processes, *pid) & ~PROCESS_WAITING);
		examine(runtimes, *pid, NULL);
	}
}

bool runtimes_are_loading(struct runtimes *runtimes)
{
	LOCK_SCOPE(&runtimes->lock);

	return runtimes->waiting.count;
}

void runtimes_decode(struct runtimes *runtimes, const struct event_header *header, size_t size)
{
	descriptions_add(&runtimes->names.descriptions, (const void *)header, size);
}

void runtimes_add_frames(struct runtimes *runtimes, struct trace_writer *writer,
			 enum runtime_kind kind, struct runtime_frame frame, frame_list *frames)
{
	frame_names_add(&runtimes->names, writer, all[kind], frame, frames);
}

void runtimes_expire(struct runtimes *runtimes, uint64_t time_ns)
{
	descriptions_expire(&runtimes->names.descriptions, time_ns);
}
