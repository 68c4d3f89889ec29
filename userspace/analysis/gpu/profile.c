/* The time that jobs held their rings, under the stacks that submitted them; and so for kernels. */
#include "analysis/gpu/read.h"

#include "base/alloc.h"
#include "base/text.h"

#define BATCH_LABEL "[GPU batch, at most]"

static void add_job(void *context, const struct gpu_job *job)
{
	struct profile *profile = context;
	AUTO_FREE char *label = NULL;

	if (!job->thread || !job->start_ns)
		return;
	label = xasprintf("[GPU %s]", job->ring->name);
	profile_add_during(
		profile,
		(struct profile_entry){
			.thread = job->thread,
			.node = profile_label(profile, profile_stack(profile, job->stack), label),
			.count = 1,
			.value = gpu_busy_in_window(profile->source, job),
		},
		job->start_ns, job->start_ns + gpu_job_busy_ns(job));
}

static void add_dispatch(void *context, const struct gpu_dispatch *dispatch)
{
	struct profile *profile = context;
	AUTO_FREE char *label = NULL;

	if (!dispatch->start_ns)
		return;
	label = xasprintf("[GPU] %s",
			  trace_function_name(profile->reader, dispatch->launch.kernel));
	profile_add_during(
		profile,
		(struct profile_entry){
			.thread = dispatch->thread,
			.node = profile_label(
				profile, profile_stack(profile, dispatch->launch.stack), label),
			.count = 1,
			.value = gpu_time_in_window(profile->source, dispatch->start_ns,
						    dispatch->end_ns),
		},
		dispatch->start_ns, dispatch->end_ns);
}

/* By function: two calls from different lines of one function have that function in common. */
static uint32_t common_caller(const struct profile *profile, uint32_t a, uint32_t b)
{
	uint32_t below_a = 0, below_b = 0;

	while (a != b) {
		if (a > b)
			a = profile_node(profile, below_a = a)->parent;
		else
			b = profile_node(profile, below_b = b)->parent;
	}
	if (below_a && below_b &&
	    profile_node(profile, below_a)->symbol == profile_node(profile, below_b)->symbol)
		return below_a;
	return a;
}

/* Its time cannot be split, so it goes under the frames that all of its launches have in common. */
static void add_batch(void *context, const struct gpu_batch *batch)
{
	struct profile *profile = context;
	uint32_t common = profile_stack(profile, batch->dispatches->launch.stack);

	for (size_t i = 1; i < batch->count; i++)
		common = common_caller(profile, common,
				       profile_stack(profile, batch->dispatches[i].launch.stack));
	profile_add_during(profile,
			   (struct profile_entry){
				   .thread = batch->dispatches->thread,
				   .node = profile_label(profile, common, BATCH_LABEL),
				   .count = batch->count,
				   .value = gpu_time_in_window(profile->source, batch->start_ns,
							       batch->end_ns),
			   },
			   batch->start_ns, batch->end_ns);
}

static bool has_batches(const struct profile *profile)
{
	vec_foreach(symbol, &profile->symbols)
		if (symbol->name && streq(symbol->name, BATCH_LABEL))
			return true;
	return false;
}

static int build(struct profile *profile, struct source *source, struct error *error)
{
	struct gpu_sink sink = { add_job, .context = profile, .dispatch = add_dispatch,
				 .batch = add_batch };
	int r = gpu_read(source, &sink, error);

	if (has_batches(profile))
		notify(source->notifier,
		       "GPU times are upper bounds, since they include batches of kernels that "
		       "were not timed one by one; 'tracectl report' says how to time each");
	return r;
}

const struct profile_type gpu_profile = {
	.mode = MODE_GPU,
	.title = "GPU",
	.count_name = "jobs",
	.value_name = "gpu",
	.unit = &unit_nanoseconds,
	.why_none = "none went through the kernel's scheduler, and no ROCm kernel was timed",
	.build = build,
};
