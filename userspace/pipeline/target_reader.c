#include "pipeline/target_reader.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "base/work_queue.h"
#include "objects/stall_guard.h"

#include <fcntl.h>

static void release(struct read_job *job)
{
	if (--job->references)
		return;
	closep(&job->table);
	free(job->client);
	job->free(job);
}

static void *run_read(void *context)
{
	struct read_job *job = context;

	job->read(job);
	release(job);
	return NULL;
}

static void run_guarded(void *context)
{
	struct read_job *job = context;
	int result;

	job->references++;
	result = run_unless_stalled(run_read, job);
	if (result < 0 && result != -ETIMEDOUT)
		job->references--;
	job->has_stalled = result < 0;
	if (job->follow && !job->has_stalled)
		job->follow(job);
	job->ended_ns = clock_now();
}

void reader_start(struct reader *reader, struct read_job *job, int table)
{
	const struct credentials *client = reader->host->target->restrict_to;

	reader->queue = reader->queue ?: work_queue_new(reader->thread_name, 1, 0);
	job->references = 1;
	job->table = fcntl(table, F_DUPFD_CLOEXEC, 0);
	job->client = client ? xmemdup(client, sizeof(*client)) : NULL;
	vec_push(&reader->jobs, job);
	if (work_queue_add(reader->queue, run_guarded, job) < 0) {
		job->has_stalled = true;
		job->ended_ns = clock_now();
	}
}

void reader_finish(struct reader *reader, uint64_t decoded_ns)
{
	size_t count = 0;

	for (; count < reader->jobs.count; count++) {
		struct read_job *job = reader->jobs.items[count];

		if (!job->ended_ns || job->ended_ns > decoded_ns)
			break;
		job->finish(job, job->has_stalled);
		release(job);
	}
	vec_drop_first(&reader->jobs, count);
}

void reader_hurry(struct reader *reader, uint64_t decoded_ns, uint64_t deadline_ns)
{
	const struct timespec pause = clock_timespec(200 * NS_PER_US);

	reader_finish(reader, decoded_ns);
	while (reader->jobs.count && !vec_last(&reader->jobs)->ended_ns &&
	       clock_now() < deadline_ns)
		nanosleep(&pause, NULL);
	vec_foreach(job, &reader->jobs)
		(*job)->is_early = true;
	reader_finish(reader, UINT64_MAX);
}

void reader_settle(struct reader *reader)
{
	if (reader->queue)
		work_queue_wait(reader->queue);
	reader_finish(reader, UINT64_MAX);
}

void reader_clear(struct reader *reader)
{
	if (!reader->queue)
		return;
	work_queue_wait(reader->queue);
	work_queue_free(reader->queue);
	vec_foreach(job, &reader->jobs)
		release(*job);
	vec_free(&reader->jobs);
}

static int open_path(void *path)
{
	return open(path, O_RDONLY | O_CLOEXEC);
}

int read_job_open(const struct read_job *job, const struct process *process, const char *name)
{
	pid_t tid = proc_live_thread(process->pid);
	struct proc_path path = proc_path(tid, name);
	int fd = tid ? credentials_run(job->client, open_path, path.text) : -ESRCH;
	struct proc_stat stat;

	if (fd >= 0 &&
	    (proc_read_stat(process->pid, &stat) < 0 || process_was_succeeded(process, &stat)))
		closep(&fd);
	return fd;
}
