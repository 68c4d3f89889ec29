/* Whatever the order of events, the views may subtract a job's times without wrapping. */
#include "analysis/gpu/jobs.h"
#include "base/macros.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/gpu_steps.h"

#include <assert.h>

static void check_job(void *context UNUSED, const struct gpu_job *job)
{
	const uint64_t times[] = { job->first_ns, job->submit_ns,  job->ready_ns, job->start_ns,
				   job->done_ns,  job->retired_ns, job->last_ns };
	uint64_t latest = 0;

	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		assert(!times[i] || times[i] >= latest);
		latest = MAX(latest, times[i]);
	}
	assert(!job->start_ns || (job->run_ns && job->run_ns <= job->start_ns));
	assert(!job->submit_ns || !job->start_ns || job->ready_ns);
	assert(gpu_job_gap(job) || gpu_job_failure(job) || job->start_ns);
}

static void check_wait(void *context UNUSED, const struct gpu_wait *wait)
{
	assert(wait->begin_ns <= wait->end_ns);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const rings[] = { "gfx", "sdma", "" };
	const struct gpu_step *steps = (const void *)data;
	CLEANUP(gpu_assembler_freep)
	struct gpu_assembler *assembler =
		gpu_assembler_new(&(struct gpu_sink){ .job = check_job, .wait = check_wait });

	for (size_t i = 0; i < size / sizeof(*steps); i++) {
		struct trace_event event = {
			.kind = TRACE_GPU,
			.time_ns = steps[i].time,
			.thread = steps[i].thread,
			.gpu = { .what = steps[i].what,
				 .ring = rings[steps[i].ring % ARRAY_SIZE(rings)],
				 .seqno = steps[i].seqno,
				 .on_seqno = steps[i].on_seqno,
				 .flags = steps[i].flags,
				 .pasid = steps[i].flags }
		};

		gpu_assembler_add(assembler, &event);
	}
	gpu_assembler_finish(assembler, 0);
	return 0;
}
