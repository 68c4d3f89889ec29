#include "analysis/gpu/kernels.h"

#include "base/macros.h"

void gpu_kernels_add(struct gpu_kernels *kernels, const struct trace_reader *reader,
		     const struct gpu_dispatch *dispatch)
{
	uint32_t function = dispatch->launch.kernel,
		 id = idmap_get(&kernels->by_function, function);
	uint64_t duration_ns = dispatch->end_ns - dispatch->start_ns;
	struct gpu_kernel *kernel;

	if (!id) {
		id = intern_string(&kernels->names, trace_function_name(reader, function));
		idmap_set(&kernels->by_function, function, id);
		vec_extend(&kernels->list, id);
	}
	kernel = &kernels->list.items[id - 1];
	kernel->name = intern_data(&kernels->names, id);
	kernel->launches++;
	kernels->dispatches++;
	kernels->in_batches += dispatch->is_in_batch;
	kernels->unnamed += !*trace_function(reader, function)->name;
	if (!dispatch->start_ns)
		return;
	kernel->timed++;
	kernel->device_ns += duration_ns;
	kernel->max_ns = MAX(kernel->max_ns, duration_ns);
	kernels->timed++;
	kernels->device_ns += duration_ns;
	kernels->on_unknown_gpu += !*dispatch->device;
}

static int compare_launches(const void *left, const void *right)
{
	const struct gpu_kernel *a = left, *b = right;

	return COMPARE(b->launches, a->launches) ?: strcmp(a->name, b->name);
}

static int compare_times(const void *left, const void *right)
{
	const struct gpu_kernel *a = left, *b = right;

	return COMPARE(b->device_ns, a->device_ns) ?: COMPARE(b->timed, a->timed) ?: compare_launches(a, b);
}

void gpu_kernels_sort_by_launches(struct gpu_kernels *kernels)
{
	vec_sort(&kernels->list, compare_launches);
}

void gpu_kernels_sort_by_time(struct gpu_kernels *kernels)
{
	vec_sort(&kernels->list, compare_times);
}

void gpu_kernels_clear(struct gpu_kernels *kernels)
{
	vec_free(&kernels->list);
	intern_clear(&kernels->names);
	idmap_clear(&kernels->by_function);
}
