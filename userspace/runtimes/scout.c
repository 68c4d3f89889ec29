#include "runtimes/scout.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/procfs.h"
#include "base/thread.h"

#include <bpf/bpf.h>

#define ERRANDS_MAX 1024
#define FILES_MAX 256

struct errand {
	pid_t pid;
	struct mapping mapping; /* holds a reference to its file */
	const struct runtime_ops *runtime;
};

struct scouted_file {
	const struct file_part *part;
	void *data; /* NULL if it could not be read */
};

struct scout {
	int map;
	struct idmap files; /* by id; for the scout's thread */

	pthread_mutex_t lock;
	pthread_cond_t changed;
	VEC(struct errand) errands;
	bool started, stopping;
	pthread_t thread;
};

struct scout *scout_new(int processes_map)
{
	struct scout *scout = xcalloc(1, sizeof(*scout));

	scout->map = processes_map;
	pthread_mutex_init(&scout->lock, NULL);
	pthread_cond_init(&scout->changed, NULL);
	return scout;
}

static void forget_files(struct scout *scout)
{
	idmap_foreach(entry, &scout->files) {
		struct scouted_file *file = entry->pointer;

		if (file->data)
			file->part->free(file->data);
		free(file);
	}
	idmap_clear(&scout->files);
}

static void *read_file(struct scout *scout, struct mapped_file *file, const struct file_part *part)
{
	struct scouted_file *known = idmap_get_pointer(&scout->files, mapped_file_id(file));

	if (!known) {
		if (scout->files.count >= FILES_MAX)
			forget_files(scout);
		known = xmalloc(sizeof(*known));
		*known = (struct scouted_file){ part, mapped_file_load_apart(file, part) };
		idmap_set_pointer(&scout->files, mapped_file_id(file), known);
	}
	return known->data;
}

static void run_errand(struct scout *scout, const struct errand *errand)
{
	const struct runtime_ops *runtime = errand->runtime;
	void *file = read_file(scout, errand->mapping.file, runtime->file_part);
	struct runtime_process described = { 0 };

	if (!file || !runtime->describe(file, &errand->mapping, NULL, &described))
		return;
	bpf_map_update_elem(scout->map, &errand->pid, &described, BPF_NOEXIST);
	/* If its exit has been dealt with already, nobody else would remove the entry. */
	if (!proc_live_thread(errand->pid))
		bpf_map_delete_elem(scout->map, &errand->pid);
}

static bool take_errand(struct scout *scout, struct errand *errand)
{
	LOCK_SCOPE(&scout->lock);

	while (!scout->errands.count && !scout->stopping)
		pthread_cond_wait(&scout->changed, &scout->lock);
	if (scout->stopping)
		return false;
	*errand = scout->errands.items[0];
	memmove(scout->errands.items, scout->errands.items + 1,
		--scout->errands.count * sizeof(*errand));
	return true;
}

static void *run(void *context)
{
	struct errand errand;

	thread_raise_priority();
	while (take_errand(context, &errand)) {
		run_errand(context, &errand);
		mapped_file_unref(errand.mapping.file);
	}
	return NULL;
}

void scout_send(struct scout *scout, pid_t pid, const struct mapping *mapping,
		const struct runtime_ops *runtime)
{
	LOCK_SCOPE(&scout->lock);

	if (!scout->started)
		scout->started = thread_start(&scout->thread, "tracectl-scout", run, scout) == 0;
	if (!scout->started || scout->errands.count >= ERRANDS_MAX)
		return;
	mapped_file_ref(mapping->file);
	vec_push(&scout->errands, { pid, *mapping, runtime });
	pthread_cond_signal(&scout->changed);
}

void scout_free(struct scout *scout)
{
	if (!scout)
		return;
	pthread_mutex_lock(&scout->lock);
	scout->stopping = true;
	pthread_cond_signal(&scout->changed);
	pthread_mutex_unlock(&scout->lock);
	if (scout->started)
		pthread_join(scout->thread, NULL);
	vec_foreach(errand, &scout->errands)
		mapped_file_unref(errand->mapping.file);
	vec_free(&scout->errands);
	forget_files(scout);
	pthread_cond_destroy(&scout->changed);
	pthread_mutex_destroy(&scout->lock);
	free(scout);
}
