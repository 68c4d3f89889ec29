#include "pipeline/process_history.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"

#define ALIVE UINT64_MAX
#define KEEP_NS (10 * NS_PER_SEC)

static void rename_to(char *name, const char *new_name, uint64_t *generation)
{
	if (streq(name, new_name))
		return;
	memcpy(name, new_name, TASK_NAME_SIZE);
	*generation = 0;
}

static void set_command(struct past_process *process, const char *command)
{
	free(process->command);
	process->command = command ? xstrdup(command) : NULL;
	process->generation = 0;
}

static void note_thread(struct process_history *history, struct past_process *owner,
			const struct target_change *change)
{
	struct past_thread *thread = idmap_get_pointer(&history->threads, change->tid);

	if (!thread) {
		thread = xcalloc(1, sizeof(*thread));
		idmap_set_pointer(&history->threads, change->tid, thread);
	}
	if (thread->owner != owner || thread->end_ns != ALIVE)
		*thread = (struct past_thread){ .owner = owner,
						.tid = change->tid,
						.start_ns = change->time_ns,
						.end_ns = ALIVE };
	rename_to(thread->name, change->name, &thread->generation);
	if (change->tid == owner->process->pid)
		rename_to(owner->name, change->name, &owner->generation);
}

void process_history_apply(struct process_history *history, const struct target_change *change)
{
	struct past_process *process =
		idmap_get_pointer(&history->processes, change->process->serial);
	struct past_thread *thread;

	if (!process) {
		process = xcalloc(1, sizeof(*process));
		process->process = process_ref(change->process);
		process->end_ns = ALIVE;
		process->is_command = change->process->pid == history->command_pid;
		memcpy(process->name, change->name, TASK_NAME_SIZE);
		idmap_set_pointer(&history->processes, change->process->serial, process);
	}

	switch (change->kind) {
	case CHANGE_THREAD:
		note_thread(history, process, change);
		break;
	case CHANGE_EXEC:
		note_thread(history, process, change);
		set_command(process, change->command);
		break;
	case CHANGE_COMMAND:
		set_command(process, change->command);
		break;
	case CHANGE_THREAD_EXIT:
		thread = idmap_get_pointer(&history->threads, change->tid);
		if (thread && thread->owner == process)
			thread->end_ns = change->time_ns;
		break;
	case CHANGE_EXIT:
		process->end_ns = change->time_ns;
		break;
	case CHANGE_CONTAINER:
		free(process->renamed);
		process->renamed = xmemdup(change->container, sizeof(*change->container));
		process->generation = 0;
		break;
	default:
		break;
	}
}

static uint64_t end_of(const struct past_thread *thread)
{
	return MIN(thread->end_ns, thread->owner->end_ns);
}

/* Forgets all that ended at or before `time_ns`. */
static void sweep(struct process_history *history, uint64_t time_ns)
{
	AUTO_VEC VEC(uint64_t) keys = { 0 };

	idmap_foreach(entry, &history->threads)
		if (end_of(entry->pointer) <= time_ns)
			vec_push(&keys, entry->key);
	vec_foreach(tid, &keys) {
		free(idmap_get_pointer(&history->threads, *tid));
		idmap_remove(&history->threads, *tid);
	}
	keys.count = 0;
	idmap_foreach(entry, &history->processes)
		if (((struct past_process *)entry->pointer)->end_ns <= time_ns)
			vec_push(&keys, entry->key);
	vec_foreach(serial, &keys) {
		struct past_process *process = idmap_get_pointer(&history->processes, *serial);

		idmap_remove(&history->processes, *serial);
		process_unref(process->process);
		free(process->renamed);
		free(process->command);
		free(process);
	}
}

void process_history_expire(struct process_history *history, uint64_t time_ns)
{
	if (time_ns >= history->next_sweep_ns && time_ns > KEEP_NS) {
		sweep(history, time_ns - KEEP_NS);
		history->next_sweep_ns = time_ns + KEEP_NS / 4;
	}
}

void process_history_clear(struct process_history *history)
{
	sweep(history, ALIVE);
	idmap_clear(&history->processes);
	idmap_clear(&history->threads);
}

struct past_thread *process_history_thread(const struct process_history *history, pid_t tid,
					   uint64_t time_ns, bool exiting)
{
	struct past_thread *thread = idmap_get_pointer(&history->threads, tid);

	if (!thread || time_ns < thread->start_ns || (time_ns > end_of(thread) && !exiting))
		return NULL;
	return thread;
}

uint32_t process_history_define(struct past_thread *thread, struct trace_writer *writer)
{
	uint64_t generation = trace_writer_generation(writer);
	struct past_process *owner = thread->owner;

	if (owner->generation != generation) {
		const struct process *process = owner->process;
		const struct container_info *container = owner->renamed ?: &process->container;

		owner->generation = generation;
		owner->trace_id = trace_define_process(
			writer, &(struct trace_process){ .pid = process->pid,
							 .start_ns = process->start_ns,
							 .name = owner->name,
							 .parent = process->parent,
							 .command = owner->command,
							 .is_command = owner->is_command,
							 .container_id = container->id,
							 .container_name = container->name,
							 .pod_uid = container->pod_uid,
							 .pod = container->pod,
							 .namespace = container->namespace,
							 .image = container->image,
							 .replica_of = container->replica_of,
							 .unit = container->unit });
	}
	if (thread->generation != generation || thread->owner_trace_id != owner->trace_id) {
		thread->generation = generation;
		thread->owner_trace_id = owner->trace_id;
		thread->trace_id = trace_define_thread(
			writer,
			&(struct trace_thread){ owner->trace_id, thread->tid, thread->name });
	}
	return thread->trace_id;
}
