#include "runtimes/runtimes.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/text.h"
#include "runtimes/python/python.h"
#include "runtimes/scout.h"

#include <bpf/bpf.h>

#define FILES_MAX 65536

static const struct runtime_ops *const all[RUNTIME_COUNT] = {
	[RUNTIME_PYTHON] = &python_ops,
};

enum process_state {
	PROCESS_NEW = 1,
	PROCESS_CONSIDERED,
	PROCESS_DESCRIBED,
};

struct runtimes {
	int map;
	const struct notifier *notifier;
	struct scout *scout;
	void *states[RUNTIME_COUNT];
	struct idmap processes; /* enum process_state, by serial */
	struct idmap
		programs; /* by file id: 1 + the kind whose marker it has, or 1 + RUNTIME_COUNT */
	_Atomic bool map_used;
};

struct runtimes *runtimes_new(int processes_map, const struct notifier *notifier)
{
	struct runtimes *runtimes = xcalloc(1, sizeof(*runtimes));

	runtimes->map = processes_map;
	runtimes->notifier = notifier;
	runtimes->scout = scout_new(processes_map);
	for (int kind = 0; kind < RUNTIME_COUNT; kind++)
		runtimes->states[kind] = all[kind]->create();
	return runtimes;
}

void runtimes_free(struct runtimes *runtimes)
{
	if (!runtimes)
		return;
	scout_free(runtimes->scout);
	for (int kind = 0; kind < RUNTIME_COUNT; kind++)
		all[kind]->destroy(runtimes->states[kind]);
	idmap_clear(&runtimes->processes);
	idmap_clear(&runtimes->programs);
	free(runtimes);
}

/* These two return RUNTIME_COUNT for none. */

static enum runtime_kind kind_by_name(const struct mapped_file *file)
{
	const char *name = path_base(mapped_file_path(file));

	for (int kind = 0; kind < RUNTIME_COUNT; kind++)
		for (const char *const *prefix = all[kind]->file_prefixes; *prefix; prefix++)
			if (text_after(name, *prefix))
				return kind;
	return RUNTIME_COUNT;
}

static enum runtime_kind kind_by_marker(struct mapped_file *file)
{
	const struct symbols *symbols = mapped_file_symbols(file);
	size_t count = 0;
	const struct symbol *list = symbols ? symbols_all(symbols, &count) : NULL;

	for (size_t i = 0; i < count; i++)
		for (int kind = 0; kind < RUNTIME_COUNT; kind++)
			if (list[i].name && streq(list[i].name, all[kind]->marker))
				return kind;
	return RUNTIME_COUNT;
}

static void withdraw(struct runtimes *runtimes, pid_t pid)
{
	if (runtimes->map_used)
		bpf_map_delete_elem(runtimes->map, &pid);
}

void runtimes_hurry(struct runtimes *runtimes, const struct target_change *change)
{
	const struct mapping *mapping = change->mapping;
	enum runtime_kind kind = mapping->file ? kind_by_name(mapping->file) : RUNTIME_COUNT;

	if (change->space->count == 1) /* the first of a new program's */
		withdraw(runtimes, change->process->pid);
	if (kind == RUNTIME_COUNT)
		return;
	runtimes->map_used = true;
	scout_send(runtimes->scout, change->process->pid, mapping, all[kind]);
}

static bool try_mapping(struct runtimes *runtimes, pid_t pid, const struct mapping *mapping)
{
	struct runtime_process described = { 0 };
	enum runtime_kind kind;
	uint64_t known;
	void *file;

	if (!mapping->file)
		return false;
	known = idmap_get(&runtimes->programs, mapped_file_id(mapping->file));
	kind = known && known - 1 < RUNTIME_COUNT ? known - 1 : kind_by_name(mapping->file);
	if (kind == RUNTIME_COUNT)
		return false;
	file = mapped_file_part(mapping->file, all[kind]->file_part, NULL);
	if (!file || !all[kind]->describe(file, mapping, runtimes->notifier, &described))
		return false;
	runtimes->map_used = true;
	if (bpf_map_update_elem(runtimes->map, &pid, &described, BPF_ANY) < 0)
		notify(runtimes->notifier,
		       "pid %d gets only native frames: there are too many interpreters", pid);
	return true;
}

static bool try_space(struct runtimes *runtimes, pid_t pid, const struct address_space *space)
{
	for (size_t i = 0; i < space->count; i++)
		if (try_mapping(runtimes, pid, &space->mappings[i]))
			return true;
	return false;
}

void runtimes_changed(struct runtimes *runtimes, const struct target_change *change)
{
	const struct process *process = change->process;
	enum process_state state = idmap_get(&runtimes->processes, process->serial);
	bool found = false;

	switch (change->kind) {
	case CHANGE_PROCESS:
	case CHANGE_RESCAN:
		state = PROCESS_NEW;
		found = try_space(runtimes, process->pid, change->space);
		break;
	case CHANGE_MAP:
		found = state != PROCESS_DESCRIBED && change->mapping &&
			try_mapping(runtimes, process->pid, change->mapping);
		break;
	case CHANGE_EXEC:
		if (state != PROCESS_NEW)
			withdraw(runtimes, process->pid);
		state = PROCESS_NEW;
		break;
	case CHANGE_EXIT:
		withdraw(runtimes, process->pid);
		state = 0;
		break;
	default:
		return;
	}
	idmap_set(&runtimes->processes, process->serial, found ? PROCESS_DESCRIBED : state);
}

void runtimes_consider(struct runtimes *runtimes, const struct process *process,
		       const struct address_space *space)
{
	struct mapped_file *program = space->executable;

	if (!program || idmap_get(&runtimes->processes, process->serial) != PROCESS_NEW)
		return;
	if (runtimes->programs.count > FILES_MAX)
		idmap_clear(&runtimes->programs);
	if (!idmap_get(&runtimes->programs, mapped_file_id(program)))
		idmap_set(&runtimes->programs, mapped_file_id(program),
			  1 + kind_by_marker(program));
	/* Stacks are named late, so `space` may be from before an exec, and prove nothing. */
	if (idmap_get(&runtimes->programs, mapped_file_id(program)) == 1 + RUNTIME_COUNT)
		return;
	try_space(runtimes, process->pid, space);
	idmap_set(&runtimes->processes, process->serial, PROCESS_CONSIDERED);
}

void runtimes_decode(struct runtimes *runtimes, const struct event_header *header, size_t size)
{
	const struct event_runtime *event = (const struct event_runtime *)header;

	if (size >= sizeof(*event) && event->runtime < RUNTIME_COUNT)
		all[event->runtime]->decode(runtimes->states[event->runtime], event, size);
}

uint32_t runtimes_define_frame(struct runtimes *runtimes, struct trace_writer *writer,
			       enum runtime_kind kind, struct runtime_frame frame)
{
	return all[kind]->define_frame(runtimes->states[kind], writer, frame);
}

void runtimes_expire(struct runtimes *runtimes, uint64_t time_ns)
{
	for (int kind = 0; kind < RUNTIME_COUNT; kind++)
		all[kind]->expire(runtimes->states[kind], time_ns);
}
