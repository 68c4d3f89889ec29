#include "trace/output.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "base/thread.h"
#include "trace/sink.h"

#define JOIN_PATIENCE_NS NS_PER_SEC

/* With this much waiting behind a batch, speed matters more than size. */
#define HURRY_BACKLOG (256 << 10)

struct output_task {
	struct output_task *next;
	struct output_batch batch;
	size_t memory; /* of the blocks that are left */
};

struct open_file {
	uint64_t number;
	struct sink *sink;
	int failure;
};

struct output {
	pthread_t thread;
	atomic_uint references; /* the owner's and the thread's */
	atomic_bool abandoned;

	pthread_mutex_t lock;
	pthread_cond_t wake;
	struct output_task *first, *last; /* the first stays here while it is being written */
	struct output_status status;

	/*
	 * Held to answer a batch, so that none is answered after output_free(). Taken before
	 * `lock`.
	 */
	pthread_mutex_t answering;

	uint64_t last_file; /* the owner's */
	struct idmap files; /* the thread's own, by number */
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
	if (done.events_written)
		done.events_written(done.context, result);
	if (done.call)
		done.call(done.context, result, &error);
}

static void task_free(struct output_task *task)
{
	if (task->batch.opens)
		closep(&task->batch.fd);
	block_list_free(&task->batch.blocks);
	free(task);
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

static void note_result(struct output *output, struct open_file *file, ssize_t result)
{
	LOCK_SCOPE(&output->lock);

	if (result >= 0) {
		output->status.file_bytes += file->number == output->status.files ? result : 0;
		output->status.total_bytes += result;
		return;
	}
	file->failure = file->failure ?: result;
	output->status.failure = output->status.failure ?: result;
}

static void open_file(struct output *output, struct output_batch *batch)
{
	struct open_file file = { batch->file, sink_new(take_fd(&batch->fd), &output->abandoned),
				  0 };
	LOCK_SCOPE(&output->lock);

	idmap_set_pointer(&output->files, file.number, xmemdup(&file, sizeof(file)));
	output->status.files = file.number;
	output->status.file_bytes = 0;
}

static int close_file(struct output *output, struct open_file *file)
{
	int failure;

	note_result(output, file, sink_close(file->sink));
	failure = file->failure;
	idmap_remove(&output->files, file->number);
	free(file);
	return failure;
}

/* Returns whether to hurry with the next. */
static bool release_block(struct output *output, struct output_task *task, struct block *block,
			  bool written)
{
	LOCK_SCOPE(&output->lock);

	if (written)
		tally_add(&output->status.written, &block->tally);
	task->memory -= block_memory(block);
	output->status.backlog -= block_memory(block);
	block_unref(block);
	return output->status.backlog - task->memory > HURRY_BACKLOG;
}

/* After a failure nothing more goes to the file, which so stays a valid prefix. */
static int run_task(struct output *output, struct output_task *task)
{
	struct output_batch *batch = &task->batch;
	struct open_file *file;
	bool hurry = false;

	if (batch->refusal)
		return batch->refusal;
	if (batch->opens)
		open_file(output, batch);
	file = idmap_get_pointer(&output->files, batch->file);
	if (!file)
		return 0;
	vec_foreach(block, &batch->blocks) {
		if (output->abandoned)
			return -ECANCELED;
		if (!file->failure)
			note_result(output, file, sink_write(file->sink, *block, hurry));
		hurry = release_block(output, task, TAKE(*block), !file->failure);
	}
	if (batch->syncs && !file->failure)
		note_result(output, file, sink_sync(file->sink));
	return batch->closes ? close_file(output, file) : file->failure;
}

static struct output_task *wait_for_task(struct output *output)
{
	LOCK_SCOPE(&output->lock);

	while (!output->first && !output->abandoned)
		pthread_cond_wait(&output->wake, &output->lock);
	return output->first;
}

static void remove_task(struct output *output)
{
	LOCK_SCOPE(&output->lock);

	output->first = output->first->next;
	output->status.batches--;
}

static void finish_task(struct output *output, struct output_task *task, int result)
{
	LOCK_SCOPE(&output->answering);

	remove_task(output);
	answer(task->batch.done, result);
}

static void *run(void *argument)
{
	struct output *output = argument;
	struct output_task *task;

	while ((task = wait_for_task(output))) {
		finish_task(output, task, output->abandoned ? -ECANCELED : run_task(output, task));
		task_free(task);
	}
	while (output->files.count)
		close_file(output, idmap_next(&output->files, NULL)->pointer);
	idmap_clear(&output->files);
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
	r = thread_start_shallow(&output->thread, "trace-output", run, output);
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

	/* No task leaves the list without `answering`, and only our caller adds any. */
	for (struct output_task *task = output->first; task; task = task->next) {
		answer(task->batch.done, -ECANCELED);
		task->batch.done = (struct trace_done){ 0 };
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

uint64_t output_submit(struct output *output, const struct output_batch *batch)
{
	struct output_task *task = xcalloc(1, sizeof(*task));
	LOCK_SCOPE(&output->lock);

	task->batch = *batch;
	output->last_file += batch->opens && !batch->refusal;
	task->batch.file = batch->file ?: output->last_file;
	vec_foreach(block, &batch->blocks)
		task->memory += block_memory(*block);
	*(output->first ? &output->last->next : &output->first) = task;
	output->last = task;
	output->status.backlog += task->memory;
	output->status.batches++;
	pthread_cond_signal(&output->wake);
	return task->batch.file;
}

struct output_status output_status(struct output *output)
{
	LOCK_SCOPE(&output->lock);

	return output->status;
}
