#include "modes/memory/heap_probes.h"

#include "base/alloc.h"
#include "pipeline/kernel_support.h"
#include "pipeline/kernel_types.h"

#include "heap.skel.h"

#define WHAT "the program for the heap"

/* The `data` of a placement. */
struct placed_sets {
	struct probe_set *groups[GROUP_COUNT];
};

static void read_file(void *mode UNUSED, struct probed_file *probed)
{
	struct heap_file *file = probed->data = xcalloc(1, sizeof(*file));
	struct allocator_probes found = { 0 };

	file->result = allocator_find_probes(probed, &found, &file->error);
	file->groups[GROUP_FREES] = found.frees;
	file->groups[GROUP_ALLOCATIONS] = found.allocations;
}

static int add_file(void *mode UNUSED, struct probed_file *probed, struct error *error)
{
	const struct heap_file *file = probed->data;

	if (file->result < 0)
		*error = file->error;
	return file->result;
}

static void release_file(void *mode UNUSED, struct probed_file *probed)
{
	uretprobe_lock_leave(&((struct heap_file *)probed->data)->lock);
}

static void free_file(void *mode, struct probed_file *probed)
{
	struct heap_file *file = probed->data;

	release_file(mode, probed);
	for (int group = 0; group < GROUP_COUNT; group++)
		vec_free(&file->groups[group]);
	free(file);
}

static int attach(struct heap_probes *probes, const struct placement *placement,
		  enum probe_group group, const char *program, struct probe_set **set,
		  struct error *error)
{
	probe_list *list = &((struct heap_file *)placement->file->data)->groups[group];

	*set = NULL;
	if (!list->count)
		return 0;
	probes->sets++;
	vec_foreach(probe, list) {
		union heap_cookie cookie = { probe->cookie };

		cookie.set = probes->sets;
		probe->cookie = cookie.number;
	}
	return probe_set_attach(probes->prober,
				&(struct probe_request){
					.program = program,
					.pid = placement_pid(placement),
					.file_fd = mapped_file_fd(placement->file->file),
					.path = placement->file->path,
					.probes = list->items,
					.count = list->count,
				},
				set, error);
}

static void close_sets(struct placement *placement)
{
	AUTO_FREE struct placed_sets *sets = TAKE(placement->data);

	/* Allocations first, so that no block is seen whose end would not be. */
	for (int group = GROUP_COUNT; sets && group-- > 0;)
		probe_set_close(sets->groups[group]);
}

static int place(void *mode, struct placement *placement, struct error *error)
{
	struct heap_probes *probes = mode;
	struct heap_file *file = placement->file->data;
	struct placed_sets *sets = placement->data = xcalloc(1, sizeof(*sets));
	int result;

	uretprobe_lock_join(&file->lock, mapped_file_fd(placement->file->file));
	result = uretprobe_lock_check(&file->lock, placement->file->path, error);
	for (int group = 0; group < GROUP_COUNT && result == 0; group++)
		if (probes->is_in[group])
			result = attach(probes, placement, group, "heap_site", &sets->groups[group],
					error);
	if (result < 0)
		close_sets(placement);
	else
		vec_push(&probes->placements, placement);
	return result;
}

static void unplace(void *mode, struct placement *placement, enum unplacing why)
{
	struct heap_probes *probes = mode;
	const struct heap_file *file = placement->file->data;

	close_sets(placement);
	for (size_t i = probes->placements.count; i-- > 0;)
		if (probes->placements.items[i] == placement)
			probes->placements.items[i] =
				probes->placements.items[--probes->placements.count];
	if (why == UNPLACE_SUSPENDED && file->groups[GROUP_FREES].count)
		probes->interrupted(probes->context, placement->process);
}

static void wait_removed(void *mode)
{
	prober_wait_removed(((struct heap_probes *)mode)->prober);
}

static void shed(void *mode, struct placement *placement)
{
	struct heap_probes *probes = mode;
	struct probe_set *set;

	for (int group = 0; group < GROUP_COUNT; group++)
		if (probes->is_in[group] &&
		    attach(probes, placement, group, "heap_nothing", &set, NULL) == 0)
			probe_set_close(set);
}

static void update(struct heap_probes *probes, struct placement *placement, enum probe_group group)
{
	struct probe_set **set = &((struct placed_sets *)placement->data)->groups[group];
	struct error error;
	int result = 0;

	probe_set_close(TAKE(*set));
	if (probes->is_in[group] && !placement->is_lost)
		result = attach(probes, placement, group, "heap_site", set, &error);
	if (result < 0 && result != -ESRCH)
		probe_tracker_lose(placement, &error);
}

void heap_probes_set(struct heap_probes *probes, enum probe_group group, bool is_in)
{
	if (probes->is_in[group] == is_in)
		return;
	probes->is_in[group] = is_in;
	vec_foreach(placement, &probes->placements)
		update(probes, *placement, group);
}

void heap_probes_renew_points(struct heap_probes *probes, const struct probed_file *file)
{
	vec_foreach(placement, &probes->placements)
		if ((*placement)->file == file)
			update(probes, *placement, GROUP_POINTS);
}

static int open_tracker(struct heap_probes *probes, struct error *error)
{
	static const struct probe_tracker_ops ops = { .mode = MODE_MEMORY,
						      .is_implicit = true,
						      .is_cumulative = true,
						      .read_file = read_file,
						      .add_file = add_file,
						      .release_file = release_file,
						      .free_file = free_file,
						      .place = place,
						      .unplace = unplace,
						      .wait_removed = wait_removed,
						      .shed = shed };
	AUTO_VEC string_list patterns = allocator_patterns();
	int result = probe_tracker_new(probes->host, &patterns, probes->prober, &ops, probes,
				       &probes->tracker, error);

	vec_foreach(pattern, &patterns)
		free(*pattern);
	return result;
}

int heap_probes_open(struct heap_probes *probes, struct error *error)
{
	probes->is_in[GROUP_POINTS] = true;
	probes->skeleton = heap_bpf__open_opts(kernel_types_options());
	if (!probes->skeleton)
		return kernel_support_explain(errno, WHAT, error);
	return prober_new(probes->skeleton->obj, &probes->prober, error)
		       ?: pipeline_load(probes->host->pipeline, probes->skeleton->obj, WHAT, error)
		       ?: pipeline_map_variables(probes->skeleton->maps.bss, probes->skeleton->bss, error)
		       ?: open_tracker(probes, error);
}

void heap_probes_close(struct heap_probes *probes)
{
	probe_tracker_free(TAKE(probes->tracker));
	prober_free(TAKE(probes->prober));
	heap_bpf__destroy(TAKE(probes->skeleton));
	vec_free(&probes->placements);
}
