#include "stacks/jit_names.h"

#include "base/alloc.h"
#include "base/clock.h"

/* A process may be sampled for a while after it is reported gone. */
#define KEEP_NS (200 * NS_PER_MS)
#define ALIVE UINT64_MAX

struct jit_process {
	struct process *process;
	struct jit_file *file; /* NULL until it shows a sign of a JIT */
	uint64_t since_ns, end_ns;
};

static struct jit_file *file_of(struct jit_names *names, struct jit_process *known,
				struct jit_home *home)
{
	if (!known->file)
		known->file = jit_file_new(known->process, home, known->since_ns, names->client,
					   names->notifier);
	return known->file;
}

void jit_names_apply(struct jit_names *names, const struct target_change *change)
{
	struct jit_process *known = idmap_get_pointer(&names->processes, change->process->serial);

	if (!known) {
		known = xcalloc(1, sizeof(*known));
		*known = (struct jit_process){ .process = process_ref(change->process),
					       .since_ns = change->process->start_ns,
					       .end_ns = ALIVE };
		idmap_set_pointer(&names->processes, change->process->serial, known);
	}
	if (change->kind == CHANGE_EXEC) {
		jit_file_free(TAKE(known->file));
		known->since_ns = change->time_ns;
	}
	if (change->kind == CHANGE_EXIT)
		known->end_ns = change->time_ns;
	if (change->jit_home)
		file_of(names, known, change->jit_home);
}

/* Forgets all that ended at or before `time_ns`. */
static void sweep(struct jit_names *names, uint64_t time_ns)
{
	AUTO_VEC VEC(struct jit_process *) ended = { 0 };

	idmap_foreach(entry, &names->processes)
		if (((struct jit_process *)entry->pointer)->end_ns <= time_ns)
			vec_push(&ended, entry->pointer);
	vec_foreach(known, &ended) {
		idmap_remove(&names->processes, (*known)->process->serial);
		jit_file_free((*known)->file);
		process_unref((*known)->process);
		free(*known);
	}
}

void jit_names_advance(struct jit_names *names, uint64_t time_ns)
{
	names->time_ns = time_ns;
	if (time_ns >= names->next_sweep_ns && time_ns > KEEP_NS) {
		sweep(names, time_ns - KEEP_NS);
		names->next_sweep_ns = time_ns + KEEP_NS;
	}
}

const char *jit_names_find(struct jit_names *names, const struct process *process, uint64_t address)
{
	struct jit_process *known = idmap_get_pointer(&names->processes, process->serial);
	const struct jit_map *map =
		known ? jit_file_map(file_of(names, known, NULL), names->time_ns) : NULL;

	return map ? jit_map_find(map, address) : NULL;
}

void jit_names_clear(struct jit_names *names)
{
	sweep(names, ALIVE);
	idmap_clear(&names->processes);
}
