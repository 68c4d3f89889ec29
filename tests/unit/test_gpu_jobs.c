#include "analysis/gpu/jobs.h"
#include "base/text.h"
#include "base/vec.h"
#include "tests/fuzz/gpu_steps.h"
#include "tests/unit/seed.h"
#include "tests/unit/unit.h"

#include <inttypes.h>

#define CONTEXT 11
#define SEED_STEPS 100

struct bench {
	struct gpu_assembler *assembler;
	VEC(struct gpu_job) jobs;
	VEC(struct gpu_wait) waits;
	uint32_t faulting_thread;
	struct gpu_step steps[SEED_STEPS];
	size_t step_count;
};

static void keep_job(void *context, const struct gpu_job *job)
{
	vec_push(&((struct bench *)context)->jobs, *job);
}

static void keep_wait(void *context, const struct gpu_wait *wait)
{
	vec_push(&((struct bench *)context)->waits, *wait);
}

static void keep_event(void *context, const struct trace_event *event,
		       const struct gpu_ring *ring UNUSED)
{
	((struct bench *)context)->faulting_thread = event->thread;
}

static int set_up(void **state)
{
	struct bench *bench = calloc(1, sizeof(*bench));

	bench->assembler = gpu_assembler_new(
		&(struct gpu_sink){ keep_job, keep_wait, keep_event, .context = bench });
	*state = bench;
	return 0;
}

static int tear_down(void **state)
{
	struct bench *bench = *state;

	unit_seed("gpu_jobs", bench->steps, bench->step_count * sizeof(bench->steps[0]));
	gpu_assembler_free(bench->assembler);
	vec_free(&bench->jobs);
	vec_free(&bench->waits);
	free(bench);
	return 0;
}

static void feed(struct bench *bench, uint64_t time_ns, uint32_t thread, struct trace_gpu gpu)
{
	if (bench->step_count < SEED_STEPS)
		bench->steps[bench->step_count++] =
			(struct gpu_step){ time_ns,   gpu.what,	    thread,   !!gpu.ring,
					   gpu.seqno, gpu.on_seqno, gpu.flags };
	gpu.context = CONTEXT;
	gpu.on_context = CONTEXT;
	gpu.ring = gpu.ring ?: "gfx";
	gpu_assembler_add(bench->assembler, &(struct trace_event){ .kind = TRACE_GPU,
								   .time_ns = time_ns,
								   .thread = thread,
								   .gpu = gpu });
}

/* An event of thread 1 and of the fence with that sequence number. */
#define AT(time, kind, number, ...) \
	feed(bench, time, 1,        \
	     (struct trace_gpu){ .what = TRACE_GPU_##kind, .seqno = (number), __VA_ARGS__ })

/* First lets enough time pass for the jobs that are done to be given out. */
static const struct gpu_job *job(struct bench *bench, uint64_t seqno)
{
	feed(bench, 2 * GPU_SETTLING_NS, 0, (struct trace_gpu){ 0 });
	vec_foreach(found, &bench->jobs)
		if (found->fence.seqno == seqno)
			return found;
	fail_msg("no job %" PRIu64, seqno);
	abort();
}

static void assert_times(const struct gpu_job *job, const char *expected)
{
	char text[128];

	snprintf(text, sizeof(text),
		 "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64,
		 job->submit_ns, job->ready_ns, job->run_ns, job->start_ns, job->done_ns,
		 job->retired_ns);
	assert_string_equal(text, expected);
}

static void a_job_starts_when_its_ring_is_free(void **state)
{
	struct bench *bench = *state;

	AT(10, SUBMIT, 1);
	AT(11, RUN, 1);
	AT(12, SUBMIT, 2);
	AT(13, RUN, 2);
	AT(14, SUBMIT, 3, .ring = "sdma");
	AT(15, RUN, 3, .ring = "sdma");
	AT(20, DONE, 1);
	AT(25, DONE, 3, .ring = "sdma");
	AT(30, DONE, 2);
	assert_times(job(bench, 1), "10 10 11 11 20 0");
	assert_times(job(bench, 2), "12 12 13 20 30 0");
	assert_times(job(bench, 3), "14 14 15 15 25 0");
	assert_null(gpu_job_gap(job(bench, 2)));
}

static void a_job_is_ready_at_its_last_dependency(void **state)
{
	struct bench *bench = *state;

	AT(10, SUBMIT, 1);
	AT(10, DEPENDENCY, 1, .on_seqno = 90, .flags = TRACE_GPU_SIGNALLED);
	AT(10, DEPENDENCY, 1, .on_seqno = 91);
	AT(10, DEPENDENCY, 1, .on_seqno = 92);
	AT(11, DEPENDENCY, 1, .on_seqno = 91);
	AT(14, SIGNAL, 92);
	AT(17, SIGNAL, 91);
	AT(19, RUN, 1);
	/* On one ring, a job is handed over before the one that it needs is done. */
	AT(20, SUBMIT, 2);
	AT(20, DEPENDENCY, 2, .on_seqno = 1);
	AT(21, RUN, 2);
	AT(30, DONE, 1);
	AT(40, DONE, 2);
	assert_times(job(bench, 1), "10 17 19 19 30 0");
	assert_int_equal(job(bench, 1)->dependency_count, 3);
	assert_times(job(bench, 2), "20 30 21 30 40 0");
}

static void only_a_waiter_that_sees_the_end_retires_a_job(void **state)
{
	struct bench *bench = *state;

	for (int seqno = 1; seqno <= 3; seqno++) {
		AT(10, SUBMIT, seqno);
		AT(10, RUN, seqno);
	}
	AT(11, WAIT_BEGIN, 1);
	AT(20, DONE, 1);
	AT(23, WAIT_END, 1);
	AT(24, WAIT_BEGIN, 2);
	AT(26, WAIT_END, 2); /* timed out */
	AT(30, DONE, 2);
	AT(31, WAIT_BEGIN, 3);
	AT(40, DONE, 3);
	gpu_assembler_finish(bench->assembler, 50);
	assert_int_equal(job(bench, 1)->retired_ns, 23);
	assert_int_equal(job(bench, 2)->retired_ns, 0);
	assert_times(job(bench, 3), "10 10 10 30 40 0");
	assert_int_equal(bench->waits.count, 3);
	assert_int_equal(bench->waits.items[0].end_ns - bench->waits.items[0].begin_ns, 12);
	assert_true(bench->waits.items[2].unfinished);
}

static void a_thread_that_a_fence_wakes_retires_its_job(void **state)
{
	struct bench *bench = *state;

	for (int seqno = 1; seqno <= 2; seqno++) {
		AT(10, SUBMIT, seqno);
		AT(10, RUN, seqno);
	}
	AT(20, DONE, 1);
	AT(21, WAKE, 1, .duration_ns = 9, .stack = 5);
	AT(30, DONE, 2);
	AT(GPU_SETTLING_NS + 50, WAIT_END, 1);
	assert_int_equal(job(bench, 1)->retired_ns, GPU_SETTLING_NS + 50);
	assert_int_equal(job(bench, 2)->retired_ns, 0);
	assert_true(bench->waits.items[0].begin_ns == 12 && bench->waits.items[0].stack == 5);
}

static void a_skipped_job_does_not_cut_short_the_one_that_is_executing(void **state)
{
	struct bench *bench = *state;

	for (int seqno = 1; seqno <= 2; seqno++) {
		AT(10, SUBMIT, seqno);
		AT(10, RUN, seqno);
	}
	AT(15, DONE, 2, .flags = TRACE_GPU_SKIPPED, .error = ECANCELED);
	AT(30, DONE, 1);
	AT(30, SIGNAL, 1, .error = EIO);
	assert_times(job(bench, 1), "10 10 10 10 30 0");
	assert_string_equal(gpu_job_failure(job(bench, 1)), "failed");
	assert_times(job(bench, 2), "10 10 10 0 15 0");
	assert_string_equal(gpu_job_failure(job(bench, 2)), "skipped");
}

static void jobs_seen_in_part_are_marked(void **state)
{
	struct bench *bench = *state;

	AT(5, DONE, 1);
	AT(10, SUBMIT, 2); /* its end is lost */
	AT(11, RUN, 2);
	AT(12, SUBMIT, 3);
	AT(13, RUN, 3);
	AT(14, SUBMIT, 4); /* executing at the end */
	AT(15, RUN, 4);
	AT(16, SUBMIT, 5); /* behind it */
	AT(17, RUN, 5);
	AT(18, SUBMIT, 6); /* never ready */
	AT(18, DEPENDENCY, 6, .on_seqno = 99);
	AT(19, SUBMIT, 7); /* cancelled */
	AT(20, DONE, 3);
	AT(22, SIGNAL, 7);
	gpu_assembler_finish(bench->assembler, 50);
	assert_string_equal(gpu_job_gap(job(bench, 1)), "began earlier");
	assert_times(job(bench, 2), "10 10 11 0 0 0");
	assert_times(job(bench, 4), "14 14 15 20 0 0");
	assert_int_equal(gpu_job_busy_ns(job(bench, 4)), 30);
	assert_string_equal(gpu_job_gap(job(bench, 4)), "unfinished");
	assert_times(job(bench, 5), "16 16 17 0 0 0");
	assert_times(job(bench, 6), "18 0 0 0 0 0");
	assert_string_equal(gpu_job_gap(job(bench, 7)), "not seen to run");
}

static void open_jobs_and_dependencies_are_bounded(void **state)
{
	struct bench *bench = *state;

	for (int other = 1; other <= 2 * GPU_MAX_DEPENDENCIES; other++)
		AT(1, DEPENDENCY, 0, .on_seqno = other);
	for (int seqno = 1; seqno < GPU_MAX_OPEN_JOBS + 10; seqno++)
		AT(seqno, SUBMIT, seqno);
	assert_int_equal(bench->jobs.count, 10);
	assert_int_equal(job(bench, 0)->named_dependencies, GPU_MAX_DEPENDENCIES);
	assert_int_equal(job(bench, 0)->dependency_count, 2 * GPU_MAX_DEPENDENCIES);
	assert_string_equal(gpu_job_gap(job(bench, 9)), "unfinished");
}

static void a_fault_goes_to_the_thread_with_its_pasid(void **state)
{
	struct bench *bench = *state;

	feed(bench, 10, 7, (struct trace_gpu){ .what = TRACE_GPU_SUBMIT });
	feed(bench, 11, 0, (struct trace_gpu){ .what = TRACE_GPU_RUN, .pasid = 32769 });
	feed(bench, 12, 0, (struct trace_gpu){ .what = TRACE_GPU_FAULT, .pasid = 32769 });
	assert_int_equal(bench->faulting_thread, 7);
	feed(bench, 13, 0, (struct trace_gpu){ .what = TRACE_GPU_FAULT, .pasid = 32770 });
	assert_int_equal(bench->faulting_thread, 0);
}

static uint64_t next_number(char **line)
{
	return strtoull(strsep(line, "\t"), NULL, 10);
}

/* The columns are time_ns, event, pid, ring, context and seqno. */
static void feed_recorded_line(struct bench *bench, char *line)
{
	uint64_t time_ns = next_number(&line);
	const char *name = strsep(&line, "\t");
	uint32_t pid = next_number(&line);
	struct trace_gpu gpu = { .what = TRACE_GPU_SIGNAL, .ring = strsep(&line, "\t") };

	gpu.context = next_number(&line);
	gpu.seqno = next_number(&line);
	if (streq(name, "amdgpu_cs_ioctl"))
		gpu.what = TRACE_GPU_SUBMIT;
	else if (streq(name, "amdgpu_sched_run_job"))
		gpu.what = TRACE_GPU_RUN;
	gpu_assembler_add(bench->assembler, &(struct trace_event){ .kind = TRACE_GPU,
								   .time_ns = time_ns,
								   .thread = pid,
								   .gpu = gpu });
}

/* Job events of 3.5 s on a real card, from the gpuvis project (Valve Software, MIT). */
static void a_recording_of_real_hardware(void **state)
{
	const char *named = getenv("TRACECTL_GPU_RECORDING");
	FILE *file = named && *named ? fopen(named, "re") : NULL;
	uint64_t of_25155 = 0, of_1150 = 0, whole = 0, to_run = 0, to_done = 0, last_done = 0;
	struct bench *bench = *state;
	char line[256];

	if (!named || !*named) {
		print_message("TRACECTL_GPU_RECORDING names no recording\n");
		skip();
	}
	assert_non_null(file);
	assert_non_null(fgets(line, sizeof(line), file));
	while (fgets(line, sizeof(line), file))
		feed_recorded_line(bench, line);
	fclose(file);
	gpu_assembler_finish(bench->assembler, 0);

	vec_foreach(found, &bench->jobs) {
		if (gpu_job_gap(found) || !streq(found->ring->name, "gfx"))
			continue;
		whole++;
		of_25155 += found->thread == 25155;
		of_1150 += found->thread == 1150;
		to_run += found->run_ns - found->submit_ns;
		to_done += found->done_ns - found->run_ns;
		assert_true(found->start_ns >= last_done);
		last_done = found->done_ns;
	}
	assert_int_equal(whole, 639);
	assert_int_equal(of_25155, 426);
	assert_int_equal(of_1150, 213);
	assert_int_equal(to_run, 277198963);
	assert_int_equal(to_done, 1920776797);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_job_starts_when_its_ring_is_free),
		TEST(a_job_is_ready_at_its_last_dependency),
		TEST(only_a_waiter_that_sees_the_end_retires_a_job),
		TEST(a_thread_that_a_fence_wakes_retires_its_job),
		TEST(a_skipped_job_does_not_cut_short_the_one_that_is_executing),
		TEST(jobs_seen_in_part_are_marked),
		TEST(open_jobs_and_dependencies_are_bounded),
		TEST(a_fault_goes_to_the_thread_with_its_pasid),
		TEST(a_recording_of_real_hardware),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
