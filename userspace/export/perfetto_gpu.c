/* A track for each ring and queue, an arrow to each job from its submit, and threads' waits. */
#include "analysis/gpu/caller.h"
#include "analysis/gpu/driver.h"
#include "analysis/gpu/read.h"
#include "export/perfetto.h"

#include "base/alloc.h"

#define CATEGORY "gpu"

struct part {
	struct perfetto *perfetto;
	struct source *source;
	uint64_t flows;
	struct gpu_domain_summary domains[GPU_DOMAINS];
};

static uint64_t ring_track(struct part *part, const struct gpu_ring *ring)
{
	AUTO_FREE char *name = xasprintf("GPU %s %s", ring->device, ring->name);

	return perfetto_track(part->perfetto, 0, name);
}

/* Not the thread's own track, on which traced calls must nest. */
static uint64_t thread_track(struct part *part, uint32_t thread)
{
	const struct trace_reader *reader = part->source->reader;
	AUTO_FREE char *name = xasprintf("GPU use of %s %u", trace_thread(reader, thread)->name,
					 trace_thread(reader, thread)->tid);

	return perfetto_track(part->perfetto, perfetto_process_track(part->perfetto, thread), name);
}

static void write_job(void *context, const struct gpu_job *job)
{
	struct part *part = context;
	bool is_timed = job->submit_ns && job->start_ns;
	const struct perfetto_arg args[] = {
		{ "context", .number = job->fence.context },
		{ "seqno", .number = job->fence.seqno },
		{ job->stack ? "stack" : NULL, PERFETTO_STACK, .number = job->stack },
		{ gpu_job_gap(job) ? "gap" : NULL, PERFETTO_TEXT, .text = gpu_job_gap(job) },
		{ gpu_job_failure(job) ? "failure" : NULL, PERFETTO_TEXT,
		  .text = gpu_job_failure(job) },
		{ job->error ? "error" : NULL, .number = job->error },
		{ is_timed ? "queued_ns" : NULL, .number = job->start_ns - job->submit_ns },
		{ is_timed ? "ready_ns" : NULL, .number = job->start_ns - job->ready_ns },
	};
	struct perfetto_event event = { .category = CATEGORY,
					.args = args,
					.arg_count = ARRAY_SIZE(args) };
	uint64_t flow = job->thread && job->start_ns ? ++part->flows : 0;

	if (job->thread) {
		struct perfetto_event submit = event;

		submit.track = thread_track(part, job->thread);
		submit.name = "submit";
		submit.start_ns = job->submit_ns;
		submit.flow_out = flow;
		perfetto_instant(part->perfetto, &submit);
	}
	event.track = ring_track(part, job->ring);
	event.name = gpu_caller(part->source, job->thread, job->stack).name;
	event.flow_in = flow;
	event.start_ns = job->start_ns ?: job->done_ns;
	event.end_ns = event.start_ns + gpu_job_busy_ns(job);
	if (job->start_ns)
		perfetto_slice(part->perfetto, &event);
	else if (job->done_ns)
		perfetto_instant(part->perfetto, &event);
}

static void write_wait(void *context, const struct gpu_wait *wait)
{
	struct part *part = context;
	const struct perfetto_arg args[] = {
		{ "context", PERFETTO_NUMBER, .number = wait->fence.context },
		{ "seqno", PERFETTO_NUMBER, .number = wait->fence.seqno },
		{ "unfinished", PERFETTO_BOOL, .number = wait->unfinished },
		{ "stack", PERFETTO_STACK, .number = wait->stack },
	};

	perfetto_slice(part->perfetto,
		       &(struct perfetto_event){ .track = thread_track(part, wait->thread),
						 .category = CATEGORY,
						 .name = "wait for fence",
						 .start_ns = wait->begin_ns,
						 .end_ns = wait->end_ns,
						 .args = args,
						 .arg_count = ARRAY_SIZE(args) });
}

static uint64_t queue_track(struct part *part, const struct gpu_dispatch *dispatch)
{
	AUTO_FREE char *name =
		xasprintf("GPU %s", gpu_queue_name(part->source->reader, dispatch).text);

	return perfetto_track(part->perfetto, 0, name);
}

static void write_dispatch(void *context, const struct gpu_dispatch *dispatch)
{
	struct part *part = context;
	const struct trace_gpu_dispatch *launch = &dispatch->launch;
	const char *kernel = trace_function_name(part->source->reader, launch->kernel);
	AUTO_FREE char *grid =
		xasprintf("%u,%u,%u", launch->grid_x, launch->grid_y, launch->grid_z);
	AUTO_FREE char *workgroup = xasprintf("%u,%u,%u", launch->workgroup_x, launch->workgroup_y,
					      launch->workgroup_z);
	const struct perfetto_arg args[] = {
		{ "kernel", PERFETTO_TEXT, .text = kernel },
		{ "packet", .number = launch->packet },
		{ "grid", PERFETTO_TEXT, .text = grid },
		{ "workgroup", PERFETTO_TEXT, .text = workgroup },
		{ "stack", PERFETTO_STACK, .number = launch->stack },
	};
	struct perfetto_event event = { .track = thread_track(part, dispatch->thread),
					.category = CATEGORY,
					.name = "launch",
					.start_ns = dispatch->launch_ns,
					.args = args,
					.arg_count = ARRAY_SIZE(args),
					.flow_out = dispatch->start_ns ? ++part->flows : 0 };

	perfetto_instant(part->perfetto, &event);
	if (!dispatch->start_ns)
		return;
	event.track = queue_track(part, dispatch);
	event.name = kernel;
	event.start_ns = dispatch->start_ns;
	event.end_ns = dispatch->end_ns;
	event.flow_in = event.flow_out;
	event.flow_out = 0;
	perfetto_slice(part->perfetto, &event);
}

static void write_batch(void *context, const struct gpu_batch *batch)
{
	struct part *part = context;
	const struct perfetto_arg args[] = {
		{ "dispatches", .number = batch->count },
		{ "first_packet", .number = batch->dispatches->launch.packet },
	};

	perfetto_slice(part->perfetto,
		       &(struct perfetto_event){ .track = queue_track(part, batch->dispatches),
						 .category = CATEGORY,
						 .name = "batch, at most",
						 .start_ns = batch->start_ns,
						 .end_ns = batch->end_ns,
						 .args = args,
						 .arg_count = ARRAY_SIZE(args) });
}

static void write_domains(struct part *part, const struct trace_event *move)
{
	struct gpu_domain_summary before[GPU_DOMAINS];

	memcpy(before, part->domains, sizeof(before));
	gpu_domains_add(part->domains, &move->gpu);
	for (uint32_t domain = 0; domain < GPU_DOMAINS; domain++) {
		AUTO_FREE char *name = NULL;

		if (part->domains[domain].change_bytes == before[domain].change_bytes)
			continue;
		name = xasprintf("GPU %s since the start", gpu_domain_name(domain));
		perfetto_counter(part->perfetto, 0, move->time_ns,
				 &(struct trace_counter){ name, "bytes",
							  part->domains[domain].change_bytes });
	}
}

static void write_instant(struct part *part, const struct trace_event *event, const char *name,
			  const struct perfetto_arg *args, size_t arg_count)
{
	uint64_t track = perfetto_track(part->perfetto, 0, "GPU driver");

	perfetto_instant(part->perfetto, &(struct perfetto_event){ .track = track,
								   .category = CATEGORY,
								   .name = name,
								   .start_ns = event->time_ns,
								   .args = args,
								   .arg_count = arg_count });
}

static void write_event(void *context, const struct trace_event *event, const struct gpu_ring *ring)
{
	const struct trace_gpu *gpu = &event->gpu;

	/* Counters are exported with those of all modes. */
	if (event->kind != TRACE_GPU)
		return;
	if (gpu->what == TRACE_GPU_MOVE) {
		const struct perfetto_arg args[] = {
			{ "bytes", PERFETTO_NUMBER, .number = gpu->value },
			{ "from", PERFETTO_TEXT, .text = gpu_domain_name(gpu->from_domain) },
			{ "to", PERFETTO_TEXT, .text = gpu_domain_name(gpu->to_domain) },
			{ gpu->stack ? "stack" : NULL, PERFETTO_STACK, .number = gpu->stack },
		};

		write_domains(context, event);
		if (gpu_move_copies(gpu))
			write_instant(context, event, "move", args, ARRAY_SIZE(args));
	} else if (gpu->what == TRACE_GPU_FLUSH) {
		const struct perfetto_arg args[] = {
			{ "ring", PERFETTO_TEXT, .text = ring->name },
			{ "vmid", PERFETTO_NUMBER, .number = gpu->vmid },
		};

		write_instant(context, event, "VM flush", args, ARRAY_SIZE(args));
	} else if (gpu->what != TRACE_GPU_FAULT) {
		const struct perfetto_arg args[] = {
			{ gpu->context ? "context" : NULL, .number = gpu->context },
			{ gpu->context ? "seqno" : NULL, .number = gpu->seqno },
			{ gpu->stack ? "stack" : NULL, PERFETTO_STACK, .number = gpu->stack },
			{ gpu->what == TRACE_GPU_MIGRATION ? "bytes" : NULL, .number = gpu->value },
			{ gpu->duration_ns ? "duration_ns" : NULL, .number = gpu->duration_ns },
		};

		write_instant(context, event, gpu_event_name(gpu->what), args, ARRAY_SIZE(args));
	} else {
		const struct perfetto_arg args[] = {
			{ "vmid", PERFETTO_NUMBER, .number = gpu->vmid },
			{ "pasid", PERFETTO_NUMBER, .number = gpu->pasid },
			{ gpu->flags & TRACE_GPU_FAULT_NO_ADDRESS ? NULL : "address",
			  PERFETTO_POINTER, .number = gpu->value },
		};

		write_instant(context, event, "fault", args, ARRAY_SIZE(args));
	}
}

perfetto_part perfetto_write_gpu;

int perfetto_write_gpu(struct perfetto *perfetto, struct source *source, struct error *error)
{
	struct part part = { .perfetto = perfetto, .source = source };

	return gpu_read(source,
			&(struct gpu_sink){ write_job, write_wait, write_event, &part,
					    write_dispatch, .batch = write_batch },
			error);
}
