#include "modes/gpu/rocm/runtime_probes.h"

#include "base/alloc.h"
#include "base/text.h"
#include "binary/code/image.h"
#include "binary/elf/file_symbols.h"
#include "bpf/abi/events_gpu_rocm.h"
#include "pipeline/hash_map.h"
#include "probes/attach_thread.h"
#include "probes/uretprobe_lock.h"

#include <bpf/bpf.h>

static const struct {
	const char *function;
	enum rocm_site site;
} sites[] = {
	{ "hsa_signal_store_screlease", ROCM_SITE_DOORBELL },
	{ "hsa_signal_store_relaxed", ROCM_SITE_DOORBELL },
	{ "hsa_queue_create", ROCM_SITE_NEW_QUEUE },
	{ "hsa_amd_memory_async_copy", ROCM_SITE_COPY },
	{ "hsa_amd_memory_async_copy_on_engine", ROCM_SITE_COPY },
	{ "hsa_signal_destroy", ROCM_SITE_SIGNAL_ENDS },
	{ "hsa_queue_destroy", ROCM_SITE_QUEUE_ENDS },
	{ "hsa_executable_destroy", ROCM_SITE_UNLOAD },
	{ "hsa_shut_down", ROCM_SITE_UNLOAD },
};

struct runtime_file {
	VEC(struct probe) probes;
	struct uretprobe_lock lock;
};

static int load_loader_address(struct binary *binary, void **part, struct error *error UNUSED)
{
	struct file_symbol symbol;

	file_symbols_find(binary, (const char *[]){ "_amdgpu_r_debug" }, 1, &symbol);
	*part = xmemdup(&symbol.address, sizeof(symbol.address));
	return 0;
}

static size_t address_size(const void *part UNUSED)
{
	return sizeof(uint64_t);
}

static const struct file_part loader_address_part = { .load = load_loader_address,
						      .free = free,
						      .memory = address_size };

static void read_file(void *mode UNUSED, struct probed_file *probed)
{
	const uint64_t *loader = mapped_file_part(probed->file, &loader_address_part, NULL);
	struct runtime_file *file = probed->data = xcalloc(1, sizeof(*file));

	vec_foreach(function, &probed->functions) {
		uint64_t address = image_address(code_image(probed->code), function->offset);
		uint64_t distance = loader && *loader ? *loader - address : 0;

		for (size_t i = 0; i < ARRAY_SIZE(sites) && !function->skip; i++)
			if (streq(function->symbol->name, sites[i].function))
				vec_push(&file->probes,
					 { .offset = function->offset,
					   .cookie = distance << ROCM_SITE_BITS | sites[i].site });
	}
}

static int add_file(void *mode UNUSED, struct probed_file *probed, struct error *error)
{
	const struct runtime_file *file = probed->data;
	unsigned int found = 0, needed = 1 << ROCM_SITE_DOORBELL | 1 << ROCM_SITE_UNLOAD;

	vec_foreach(probe, &file->probes)
		found |= 1 << (uint8_t)probe->cookie;
	if ((found & needed) != needed)
		return error_set(
			error, ENOENT,
			"%s is an HSA runtime of an unknown kind, whose launches cannot be "
			"seen; trace its calls with --function @hip",
			probed->path);
	return 0;
}

static void release_file(void *mode UNUSED, struct probed_file *probed)
{
	uretprobe_lock_leave(&((struct runtime_file *)probed->data)->lock);
}

static void free_file(void *mode, struct probed_file *probed)
{
	struct runtime_file *file = probed->data;

	release_file(mode, probed);
	vec_free(&file->probes);
	free(file);
}

static int attach(struct runtime_probes *probes, const struct placement *placement,
		  const char *program, struct probe_set **set, struct error *error)
{
	const struct runtime_file *file = placement->file->data;

	return probe_set_attach(probes->prober,
				&(struct probe_request){
					.program = program,
					.pid = placement_pid(placement),
					.file_fd = mapped_file_fd(placement->file->file),
					.path = placement->file->path,
					.probes = file->probes.items,
					.count = file->probes.count,
				},
				set, error);
}

/* Unseen, a process may have used its signals again, and put other code where its kernels were. */
static void forget_unwatched(struct runtime_probes *probes)
{
	if (probes->unwatched.count)
		prober_wait_removed(probes->prober);
	vec_foreach(each, &probes->unwatched) {
		if (*each)
			bpf_map_delete_elem(probes->processes_table, each);
		else
			hash_map_clear(probes->processes_table, sizeof(*each));
	}
	probes->unwatched.count = 0;
}

static int place(void *mode, struct placement *placement, struct error *error)
{
	struct runtime_file *file = placement->file->data;
	struct probe_set *set = NULL;
	int result;

	forget_unwatched(mode);
	uretprobe_lock_join(&file->lock, mapped_file_fd(placement->file->file));
	result = uretprobe_lock_check(&file->lock, placement->file->path, error)
			 ?: attach(mode, placement, "rocm_site", &set, error);
	placement->data = set;
	return result;
}

static void unplace(void *mode, struct placement *placement, enum unplacing why)
{
	struct runtime_probes *probes = mode;
	pid_t pid = placement_pid(placement);
	bool runs_on = why == UNPLACE_SUSPENDED || probes->is_detaching ||
		       (why == UNPLACE_UNUSED && pid && attach_thread_of(pid));

	if (runs_on) {
		probes->unwatch(probes->context, pid);
		vec_push(&probes->unwatched, pid);
	}
	probe_set_close(placement->data);
	/* At once, for those that still have probes in another runtime. */
	if (!probes->is_detaching)
		forget_unwatched(probes);
}

static void wait_removed(void *mode)
{
	prober_wait_removed(((struct runtime_probes *)mode)->prober);
}

static void shed(void *mode, struct placement *placement)
{
	struct probe_set *set;

	if (attach(mode, placement, "rocm_nothing", &set, NULL) == 0)
		probe_set_close(set);
}

int runtime_probes_open(struct runtime_probes *probes, const struct mode_host *host,
			struct error *error)
{
	static const struct probe_tracker_ops ops = { .mode = MODE_GPU,
						      .is_implicit = true,
						      .read_file = read_file,
						      .add_file = add_file,
						      .release_file = release_file,
						      .free_file = free_file,
						      .place = place,
						      .unplace = unplace,
						      .wait_removed = wait_removed,
						      .shed = shed };
	AUTO_VEC string_list patterns = { 0 };
	int result;

	for (size_t i = 0; i < ARRAY_SIZE(sites); i++)
		vec_push(&patterns, xasprintf("libhsa-runtime64:%s", sites[i].function));
	result = probe_tracker_new(host, &patterns, probes->prober, &ops, probes, &probes->tracker,
				   error);
	vec_foreach(pattern, &patterns)
		free(*pattern);
	return result;
}

void runtime_probes_detach(struct runtime_probes *probes)
{
	probes->is_detaching = true;
	probe_tracker_detach(probes->tracker);
	probes->is_detaching = false;
	prober_wait(probes->prober);
}

void runtime_probes_close(struct runtime_probes *probes)
{
	probe_tracker_free(probes->tracker);
	prober_free(probes->prober);
	vec_free(&probes->unwatched);
}
