#include "objects/file_loader.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "base/thread.h"
#include "base/vec.h"

#include <fcntl.h>

#define STALL_NS (3 * NS_PER_SEC)
#define MEANWHILE_NS (2 * NS_PER_MS)
#define MAX_NOTICES 8

/* Owns copies of all that it uses, since its thread may outlive the capture. */
struct load_task {
	_Atomic unsigned int references;
	const struct file_part *part;
	int fd, root;
	char *path;
	struct statx stat;
	struct credentials *client;

	int result;
	void *loaded;
	char build_id[BUILD_ID_TEXT_SIZE];
	struct error error;
	VEC(char *) notices;
};

static void job_unref(struct load_task *job)
{
	if (--job->references)
		return;
	if (job->loaded)
		job->part->free(job->loaded);
	closep(&job->fd);
	closep(&job->root);
	vec_foreach(notice, &job->notices)
		free(*notice);
	vec_free(&job->notices);
	free(job->client);
	free(job->path);
	free(job);
}

static void keep_notice(void *context, const char *text)
{
	struct load_task *job = context;

	if (job->notices.count < MAX_NOTICES)
		vec_push(&job->notices, xstrdup(text));
}

static int reopen(struct load_task *job)
{
	AUTO_FREE char *link = xasprintf("/proc/self/fd/%d", job->fd);
	AUTO_CLOSE int fd = open(link, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat now;

	if (fd < 0 || fstat(fd, &now) < 0)
		return error_set(&job->error, errno, "cannot read %s: %m", job->path);
	/* Not by ctime, which deleting the file changes too. */
	if ((uint64_t)now.st_size != job->stat.stx_size ||
	    now.st_mtim.tv_sec != job->stat.stx_mtime.tv_sec ||
	    now.st_mtim.tv_nsec != job->stat.stx_mtime.tv_nsec)
		return error_set(&job->error, ESTALE, "%s was overwritten after it was mapped",
				 job->path);
	return take_fd(&fd);
}

static int load_part(void *context)
{
	struct load_task *job = context;
	struct debug_search search = { .root = job->root, .path = job->path };
	struct notifier notifier = { keep_notice, job };
	CLEANUP(binary_freep) struct binary *binary = NULL;
	AUTO_CLOSE int fd = -1;
	int r;

	if (job->fd < 0) {
		r = binary_open_vdso(&binary, &job->error);
	} else {
		fd = reopen(job);
		if (fd < 0)
			return fd;
		r = binary_open(fd, &search, &notifier, &binary, &job->error);
	}
	if (r == 0) {
		snprintf(job->build_id, sizeof(job->build_id), "%s", binary_build_id(binary));
		r = job->part->load(binary, &job->loaded, &job->error);
	}
	return r < 0 ? error_set(&job->error, r, "cannot read %s: %s", job->path, job->error.text)
		     : r;
}

static void *run_job(void *context)
{
	struct load_task *job = context;

	job->result = credentials_run(job->client, load_part, job);
	if (job->result < 0 && !job->error.text[0])
		error_format(&job->error, "cannot read %s as its user: %s", job->path,
			     strerror(-job->result));
	job_unref(job);
	return NULL;
}

static bool join_within(pthread_t thread, uint64_t limit_ns, struct meanwhile meanwhile)
{
	uint64_t end_ns = clock_now() + limit_ns;

	do {
		struct timespec deadline = clock_timespec(
			clock_read(CLOCK_REALTIME) + (meanwhile.run ? MEANWHILE_NS : limit_ns));

		if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
			return true;
		if (meanwhile.run)
			meanwhile.run(meanwhile.context);
	} while (clock_now() < end_ns);
	return false;
}

/* The kernel's id of a thread's clock is its inverted tid, above three bits of flags. */
static bool is_runnable(clockid_t thread_clock)
{
	struct proc_stat stat;

	return proc_read_stat(~(thread_clock >> 3), &stat) == 0 && stat.state == 'R';
}

/* A large file is slow too, but keeps the thread busy; so is a machine that has no CPU to spare. */
bool join_unless_stalled(pthread_t thread, struct meanwhile meanwhile)
{
	uint64_t worked = 0;

	for (;;) {
		struct timespec used;
		clockid_t clock;
		uint64_t before = worked;

		if (join_within(thread, STALL_NS / 2, meanwhile))
			return true;
		if (pthread_getcpuclockid(thread, &clock) != 0 || clock_gettime(clock, &used) < 0)
			continue;
		worked = used.tv_sec * NS_PER_SEC + used.tv_nsec;
		if (worked == before && !is_runnable(clock)) {
			pthread_detach(thread);
			return false;
		}
	}
}

static int duplicate(int fd)
{
	return fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, 0);
}

int file_load(const struct file_load *load, const struct notifier *notifier, void **part,
	      char build_id[BUILD_ID_TEXT_SIZE], struct error *error)
{
	struct load_task *job = xcalloc(1, sizeof(*job));
	pthread_t thread = 0;
	int r;

	job->references = 2;
	job->part = load->part;
	job->fd = duplicate(load->fd);
	r = load->fd >= 0 && job->fd < 0 ? negative_errno(errno) : 0;
	job->root = duplicate(load->root);
	job->path = xstrdup(load->path);
	job->stat = *load->stat;
	job->client = load->client ? xmemdup(load->client, sizeof(*load->client)) : NULL;

	if (r == 0)
		r = thread_start(&thread, "tracectl-load", run_job, job);
	if (r < 0) {
		job->references--;
		r = error_set(error, r, "cannot read %s: %m", load->path);
	} else if (!join_unless_stalled(thread, load->meanwhile)) {
		r = error_set(error, ETIMEDOUT, "the file system of %s does not answer",
			      load->path);
	} else {
		vec_foreach(notice, &job->notices)
			notify(notifier, "%s", *notice);
		if (job->build_id[0])
			memcpy(build_id, job->build_id, BUILD_ID_TEXT_SIZE);
		r = job->result;
		if (r < 0)
			*error = job->error;
		else
			*part = TAKE(job->loaded);
	}
	job_unref(job);
	return r;
}
