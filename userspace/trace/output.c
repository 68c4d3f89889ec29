#include "trace/output.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/thread.h"
#include "trace/sink.h"

#define JOIN_PATIENCE_NS NS_PER_SEC

/* With this much waiting behind a batch, speed matters more than size. */
#define HURRY_BACKLOG (256 << 10)

struct job {
	struct job *next;
	struct output_batch batch;
	size_t memory; /* of the blocks that are left */
};

struct output {
	pthread_t thread;
	atomic_uint references; /* the owner's and the thread's */
	atomic_bool abandoned;

	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct job *first, *last; /* the first stays here while it is being written */
	struct output_status status;

	/*
	 * Held to answer a batch, so that none is answered after output_free(). Taken before
	 * `lock`.
	 */
	pthread_mutex_t answering;

	/* The thread's own. */
	struct sink *sink;
	int file_failure;
};

int output_explain(int failure, struct error *error)
{
	const char *remedy = "check the disk, or write somewhere else";

	switch (-failure) {
	case ECANCELED:
		return error_set(error, failure, "the capture ended before the trace was written");
	case EBUSY:
		return error_set(
			error, failure,
			"the disk had not yet taken what was asked for earlier; try again");
	case EBADF:
		return error_set(
			error, failure,
			"with --no-file-flush there is no file to write to; take a snapshot");
	case ENOSPC:
	case EDQUOT:
	case EFBIG:
		remedy = "make room, or write somewhere else";
		break;
	case EPIPE:
		remedy = "keep the pipe's reader running until the capture ends";
		break;
	}
	return error_set(error, failure, "cannot write the trace: %m; %s", remedy);
}

static void answer(struct trace_done done, int result)
{
	struct error error = { "" };

	if (result < 0)
		output_explain(result, &error);
	if (done.call)
		done.call(done.context, result, &error);
}

static void job_free(struct job *job)
{
	if (job->batch.opens)
		closep(&job->batch.fd);
	block_list_free(&job->batch.blocks);
	free(job);
}

static void output_unref(struct output *output)
{
	if (atomic_fetch_sub(&output->references, 1) != 1)
		return;
	pthread_mutex_destroy(&output->lock);
	pthread_mutex_destroy(&output->answering);
	pthread_cond_destroy(&output->wake);
	free(output);
}

static void note_result(struct output *output, ssize_t result)
{
	LOCK_SCOPE(&output->lock);

	if (result >= 0) {
		output->status.file_bytes += result;
		output->status.total_bytes += result;
		return;
	}
	output->file_failure = output->file_failure ?: result;
	output->status.failure = output->status.failure ?: result;
}

static void open_file(struct output *output, int fd)
{
	LOCK_SCOPE(&output->lock);

	output->sink = sink_new(fd, &output->abandoned);
	output->file_failure = 0;
	output->status.files++;
	output->status.file_bytes = 0;
}

/* Returns whether to hurry with the next. */
static bool release_block(struct output *output, struct job *job, struct block *block)
{
	LOCK_SCOPE(&output->lock);

	if (!output->file_failure)
		tally_add(&output->status.written, &block->tally);
	job->memory -= block_memory(block);
	output->status.backlog -= block_memory(block);
	block_unref(block);
	return output->status.backlog - job->memory > HURRY_BACKLOG;
}

/* After a failure nothing more goes to the file, which so stays a valid prefix. */
static int run_job(struct output *output, struct job *job)
{
	struct output_batch *batch = &job->batch;
	bool hurry = false;

	if (batch->refusal)
		return batch->refusal;
	if (batch->opens)
		open_file(output, take_fd(&batch->fd));
	vec_foreach(block, &batch->blocks) {
		if (output->abandoned)
			return -ECANCELED;
		if (!output->file_failure)
			note_result(output, sink_write(output->sink, *block, hurry));
		hurry = release_block(output, job, TAKE(*block));
	}
	if (batch->syncs && !output->file_failure)
		note_result(output, sink_sync(output->sink));
	if (batch->closes)
		note_result(output, sink_close(TAKE(output->sink)));
	return output->file_failure;
}

static struct job *wait_for_job(struct output *output)
{
	LOCK_SCOPE(&output->lock);

	while (!output->first && !output->abandoned)
		pthread_cond_wait(&output->wake, &output->lock);
	return output->first;
}

static void remove_job(struct output *output)
{
	LOCK_SCOPE(&output->lock);

	output->first = output->first->next;
	output->status.batches--;
}

static void finish_job(struct output *output, struct job *job, int result)
{
	LOCK_SCOPE(&output->answering);

	remove_job(output);
	answer(job->batch.done, result);
}

static void *run(void *argument)
{
	struct output *output = argument;
	struct job *job;

	while ((job = wait_for_job(output))) {
		finish_job(output, job, output->abandoned ? -ECANCELED : run_job(output, job));
		job_free(job);
	}
	sink_close(output->sink);
	output_unref(output);
	return NULL;
}

int output_new(struct output **out, struct error *error)
{
	struct output *output = xmalloc(sizeof(*output));
	int r;

	*output = (struct output){
		.references = 2,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.answering = PTHREAD_MUTEX_INITIALIZER,
		.wake = PTHREAD_COND_INITIALIZER,
	};
	r = thread_start(&output->thread, "trace-output", run, output);
	if (r < 0) {
		free(output);
		return error_set(
			error, r,
			"cannot start a thread to write the trace: %m; raise the limit on tasks");
	}
	*out = output;
	return 0;
}

static void abandon(struct output *output)
{
	LOCK_SCOPE(&output->answering);

	/* No job leaves the list without `answering`, and only our caller adds any. */
	for (struct job *job = output->first; job; job = job->next) {
		answer(job->batch.done, -ECANCELED);
		job->batch.done.call = NULL;
	}
	pthread_mutex_lock(&output->lock);
	output->abandoned = true;
	pthread_cond_signal(&output->wake);
	pthread_mutex_unlock(&output->lock);
}

void output_free(struct output *output)
{
	struct timespec deadline;

	if (!output)
		return;
	abandon(output);
	deadline = clock_timespec(clock_read(CLOCK_REALTIME) + JOIN_PATIENCE_NS);
	if (pthread_timedjoin_np(output->thread, NULL, &deadline) != 0)
		pthread_detach(output->thread);
	output_unref(output);
}

void output_submit(struct output *output, const struct output_batch *batch)
{
	struct job *job = xcalloc(1, sizeof(*job));
	LOCK_SCOPE(&output->lock);

	job->batch = *batch;
	vec_foreach(block, &batch->blocks)
		job->memory += block_memory(*block);
	*(output->first ? &output->last->next : &output->first) = job;
	output->last = job;
	output->status.backlog += job->memory;
	output->status.batches++;
	pthread_cond_signal(&output->wake);
}

struct output_status output_status(struct output *output)
{
	LOCK_SCOPE(&output->lock);

	return output->status;
}
