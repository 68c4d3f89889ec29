#include "pipeline/core_object.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "pipeline/kernel_support.h"
#include "pipeline/kernel_types.h"
#include "target/target_map.h"

#include "lifecycle.skel.h"

#include <bpf/bpf.h>

static int make_rings(struct core_object *core, uint64_t size, struct error *error)
{
	AUTO_FREE uint32_t *cpus = xcalloc(core->cpu_count, sizeof(*cpus));
	uint32_t count = core->cpu_count;

	for (size_t cpu = 0; cpu < core->cpu_count; cpu++) {
		int r = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "tracectl_ring", 0, 0, size, NULL);

		cpus[cpu] = cpu;
		core->ring_fds[cpu] = r;
		if (r >= 0)
			r = ring_map(r, size, &core->rings[cpu]);
		if (r < 0)
			return error_set(error, r,
					 "cannot make %zu rings: %m; try a smaller --ring-size",
					 core->cpu_count);
	}
	/*
	 * In one batch, since the kernel waits out a grace period after each update of this kind.
	 */
	if (bpf_map_update_batch(bpf_map__fd(core->skeleton->maps.rings), cpus, core->ring_fds,
				 &count, NULL) < 0)
		return error_set(error, errno, "cannot give the rings to the kernel: %m");
	return 0;
}

int core_object_open(struct core_object *core, const struct target_spec *spec, uint64_t ring_size,
		     struct error *error)
{
	struct capture_settings settings = { .page_size = getpagesize() };
	int cpus = libbpf_num_possible_cpus(), r;
	uint64_t size = settings.page_size;
	struct lifecycle_bpf *skeleton;

	*core = (struct core_object){ 0 };
	kernel_support_set_logging();
	while (size < ring_size)
		size *= 2;
	settings.ring_quarter = size / 4;
	r = target_map_configure(spec, &settings, error);
	if (r < 0)
		return r;
	if (cpus < 0)
		return error_set(error, cpus, "cannot count the CPUs: %m; mount /sys");
	core->cpu_count = cpus;
	core->rings = xcalloc(cpus, sizeof(*core->rings));
	core->ring_fds = memset(xcalloc(cpus, sizeof(int)), -1, cpus * sizeof(int));

	skeleton = core->skeleton = lifecycle_bpf__open_opts(kernel_types_options());
	if (!skeleton)
		return kernel_support_explain(errno, "the BPF programs", error);
	bpf_map__set_max_entries(skeleton->maps.rings, cpus);
	if (!spec->replica_name)
		bpf_map__set_max_entries(skeleton->maps.target_cgroups, 1);
	bpf_program__set_autoattach(skeleton->progs.tracectl_count, false);
	r = lifecycle_bpf__load(skeleton);
	if (r == 0)
		r = bpf_map_update_elem(bpf_map__fd(skeleton->maps.settings), &(uint32_t){ 0 },
					&settings, BPF_ANY);
	if (r < 0)
		return kernel_support_explain(r, "the BPF programs", error);
	r = make_rings(core, size, error);
	if (r < 0)
		return r;
	r = lifecycle_bpf__attach(skeleton);
	if (r < 0)
		return kernel_support_explain(r, "the scheduler's tracepoints", error);

	core->counting = skeleton->progs.tracectl_count;
	core->kernel_names = (struct kernel_names){ bpf_program__fd(skeleton->progs.tracectl_name),
						    skeleton->bss->kernel_name };
	core->targets = bpf_map__fd(skeleton->maps.targets);
	core->target_cgroups = bpf_map__fd(skeleton->maps.target_cgroups);
	core->lifecycle = bpf_map__fd(skeleton->maps.lifecycle);
	core->losses = bpf_map__fd(skeleton->maps.losses);
	core->unwind_spaces = bpf_map__fd(skeleton->maps.unwind_spaces);
	core->unwind_blocks = bpf_map__fd(skeleton->maps.unwind_blocks);
	core->runtime_processes = bpf_map__fd(skeleton->maps.runtime_processes);
	core->reports_lost = (const volatile uint64_t *)&skeleton->bss->reports_lost;
	core->targets_refused = (const volatile uint64_t *)&skeleton->bss->targets_refused;
	core->forks_can_wait = (_Atomic uint32_t *)&skeleton->bss->forks_can_wait;
	core->strays = (const volatile uint64_t *)&skeleton->bss->strays;
	core->cgroup_entries = (const volatile uint64_t *)&skeleton->bss->cgroup_entries;
	return 0;
}

void core_object_close(struct core_object *core)
{
	lifecycle_bpf__destroy(core->skeleton);
	for (size_t cpu = 0; cpu < core->cpu_count; cpu++) {
		ring_unmap(&core->rings[cpu]);
		closep(&core->ring_fds[cpu]);
	}
	free(core->rings);
	free(core->ring_fds);
	*core = (struct core_object){ 0 };
}

int core_object_share(const struct core_object *core, struct bpf_object *object, const char *what,
		      struct error *error)
{
	const struct bpf_map *slots = bpf_object__find_map_by_name(object, "stack_scratches");
	struct bpf_map *map;
	int r = 0;

	bpf_object__for_each_map(map, object) {
		const struct bpf_map *shared =
			bpf_object__find_map_by_name(core->skeleton->obj, bpf_map__name(map));

		if (slots && text_ends_with(bpf_map__name(map), "_scratches"))
			bpf_map__set_max_entries(map, bpf_map__max_entries(slots));
		if (r == 0 && shared && !bpf_map__is_internal(map))
			r = bpf_map__reuse_fd(map, bpf_map__fd(shared));
	}
	if (r == 0)
		r = bpf_object__load(object);
	return r < 0 ? kernel_support_explain(r, what, error) : 0;
}

struct ring_losses core_object_losses(const struct core_object *core)
{
	AUTO_FREE struct ring_losses *by_cpu = xcalloc(core->cpu_count, sizeof(*by_cpu));
	struct ring_losses sum = { 0 };

	bpf_map_lookup_elem(core->losses, &(uint32_t){ 0 }, by_cpu);
	for (size_t cpu = 0; cpu < core->cpu_count; cpu++)
		for (int mode = 0; mode < EVENT_MODE_COUNT; mode++)
			sum.count[mode] += by_cpu[cpu].count[mode];
	return sum;
}
