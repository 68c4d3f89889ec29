/* The time that jobs held their rings, under the stacks that submitted them. */
#include "analysis/gpu/read.h"

#include "base/alloc.h"

static void add_job(void *context, const struct gpu_job *job)
{
	struct profile *profile = context;
	AUTO_FREE char *label = NULL;

	if (!job->thread || !job->start_ns)
		return;
	label = xasprintf("[GPU %s]", job->ring->name);
	profile_add(profile, &(struct profile_entry){
				     .thread = job->thread,
				     .node = profile_label(
					     profile, profile_stack(profile, job->stack), label),
				     .count = 1,
				     .value = gpu_busy_in_window(profile->source, job),
			     });
}

static int build(struct profile *profile, struct source *source, struct error *error)
{
	return gpu_read(source, &(struct gpu_sink){ .job = add_job, .context = profile }, error);
}

const struct profile_type gpu_profile = {
	.mode = MODE_GPU,
	.title = "GPU",
	.count_name = "jobs",
	.value_name = "gpu",
	.unit = &unit_nanoseconds,
	.why_none = "none went through the kernel's scheduler; for ROCm use --function @hip",
	.build = build,
};
