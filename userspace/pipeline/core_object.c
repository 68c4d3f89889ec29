#include "pipeline/core_object.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "pipeline/kernel_support.h"
#include "pipeline/kernel_types.h"
#include "target/target_map.h"

#include "lifecycle.skel.h"

#include <bpf/bpf.h>

/* The common ring has room for the largest stack, and for a moment's samples of every CPU. */
#define COMMON_RING_MIN (512 << 10)
#define COMMON_RING_A_CPU (128 << 10)
/* For running processes; the default is for the forks of a build or of a whole host. */
#define SMALL_LIFECYCLE_RING (256 << 10)

static uint64_t round_ring_size(uint64_t wanted)
{
	uint64_t size = getpagesize();

	while (size < wanted)
		size *= 2;
	return size;
}

static int ring_failure(const struct core_object *core, int code, struct error *error)
{
	return error_set(error, code, "cannot make %zu rings: %m; try a smaller --ring-size",
			 core->cpu_count);
}

static int create_ring(uint64_t size)
{
	return bpf_map_create(BPF_MAP_TYPE_RINGBUF, "tracectl_ring", 0, 0, size, NULL);
}

int core_object_make_ring(struct core_object *core, size_t cpu, struct ring *ring,
			  struct error *error)
{
	int r = core->ring_fds[cpu] = create_ring(core->ring_size);

	if (r >= 0)
		r = ring_map(r, core->ring_size, ring);
	return r < 0 ? ring_failure(core, r, error) : 0;
}

/* In one batch, since the kernel waits out a grace period after each update of this kind. */
int core_object_use_rings(const struct core_object *core, const uint32_t *cpus, size_t count,
			  struct error *error)
{
	AUTO_FREE int *fds = xcalloc(count, sizeof(*fds));

	for (size_t i = 0; i < count; i++)
		fds[i] = core->ring_fds[core->ring_fds[cpus[i]] < 0 ? core->cpu_count : cpus[i]];
	if (bpf_map_update_batch(bpf_map__fd(core->skeleton->maps.rings), cpus, fds,
				 &(uint32_t){ count }, NULL) < 0)
		return error_set(error, errno, "cannot give the rings to the kernel: %m");
	return 0;
}

/* Each CPU gets its own ring if it has one, and else the common one. */
static int use_all_rings(const struct core_object *core, struct error *error)
{
	AUTO_FREE uint32_t *cpus = xcalloc(core->cpu_count, sizeof(*cpus));

	for (size_t cpu = 0; cpu < core->cpu_count; cpu++)
		cpus[cpu] = cpu;
	return core_object_use_rings(core, cpus, core->cpu_count, error);
}

static int make_common_ring(struct core_object *core, uint64_t least_size, struct error *error)
{
	uint64_t size = round_ring_size(MAX(least_size, core->cpu_count * COMMON_RING_A_CPU));
	int *fd = &core->ring_fds[core->cpu_count];

	if (*fd >= 0 && core->common_ring_size >= size)
		return 0;
	closep(fd);
	core->common_ring_size = size;
	*fd = create_ring(size);
	return *fd < 0 ? ring_failure(core, *fd, error) : use_all_rings(core, error);
}

static bool is_busy_from_the_start(const struct target_spec *spec)
{
	for (size_t i = 0; !spec->command_path && i < spec->pid_count; i++)
		if (proc_is_running(spec->pids[i].pid))
			return true;
	return spec->command_path;
}

static int make_rings(struct core_object *core, const struct target_spec *spec,
		      struct ring_plan plan, struct error *error)
{
	size_t common = core->cpu_count;
	int r = 0;

	core->ring_size = round_ring_size(plan.size);
	if (plan.start_shared) {
		/* The first stacks are all shipped, and there may be no time to make more rings. */
		r = make_common_ring(
			core, is_busy_from_the_start(spec) ? plan.size : COMMON_RING_MIN, error);
		if (r < 0)
			return r;
		r = ring_map(core->ring_fds[common], core->common_ring_size, &core->rings[common]);
		return r < 0 ? ring_failure(core, r, error) : 0;
	}
	closep(&core->ring_fds[common]);
	for (size_t cpu = 0; r == 0 && cpu < core->cpu_count; cpu++)
		r = core_object_make_ring(core, cpu, &core->rings[cpu], error);
	return r ?: use_all_rings(core, error);
}

static int load(struct core_object *core, bool is_for_pids, bool has_replicas, struct error *error)
{
	int cpus = libbpf_num_possible_cpus(), r;
	struct lifecycle_bpf *skeleton;

	kernel_support_set_logging();
	if (cpus < 0)
		return error_set(error, cpus, "cannot count the CPUs: %m; mount /sys");
	core->cpu_count = cpus;
	core->rings = xcalloc(cpus + 1, sizeof(*core->rings));
	core->ring_fds = memset(xcalloc(cpus + 1, sizeof(int)), -1, (cpus + 1) * sizeof(int));

	skeleton = core->skeleton = lifecycle_bpf__open_opts(kernel_types_options());
	if (!skeleton)
		return kernel_support_explain(errno, "the BPF programs", error);
	bpf_map__set_max_entries(skeleton->maps.rings, cpus);
	if (is_for_pids)
		bpf_map__set_max_entries(skeleton->maps.lifecycle, SMALL_LIFECYCLE_RING);
	if (!has_replicas)
		bpf_map__set_max_entries(skeleton->maps.target_cgroups, 1);
	bpf_program__set_autoattach(skeleton->progs.tracectl_count, false);
	r = lifecycle_bpf__load(skeleton);
	return r < 0 ? kernel_support_explain(r, "the BPF programs", error) : 0;
}

int core_object_preload(struct core_object *core, struct error *error)
{
	return load(core, true, false, error) ?: make_common_ring(core, COMMON_RING_MIN, error);
}

int core_object_open(struct core_object *core, const struct target_spec *spec,
		     struct ring_plan rings, struct error *error)
{
	struct capture_settings settings = { .page_size = getpagesize() };
	struct lifecycle_bpf *skeleton;
	int r = target_map_configure(spec, &settings, error);

	if (r == 0 && !core->skeleton)
		r = load(core, spec->pid_count && !spec->command_path, spec->replica_name, error);
	if (r < 0)
		return r;
	skeleton = core->skeleton;
	r = bpf_map_update_elem(bpf_map__fd(skeleton->maps.settings), &(uint32_t){ 0 }, &settings,
				BPF_ANY);
	if (r < 0)
		return kernel_support_explain(r, "the BPF programs", error);
	r = make_rings(core, spec, rings, error);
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
	core->turnover = (const volatile uint64_t *)&skeleton->bss->turnover;
	core->strays = (const volatile uint64_t *)&skeleton->bss->strays;
	core->cgroup_entries = (const volatile uint64_t *)&skeleton->bss->cgroup_entries;
	return 0;
}

void core_object_close(struct core_object *core)
{
	lifecycle_bpf__destroy(core->skeleton);
	for (size_t i = 0; core->rings && i <= core->cpu_count; i++) {
		ring_unmap(&core->rings[i]);
		closep(&core->ring_fds[i]);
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
