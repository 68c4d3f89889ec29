#include "target/jit_file.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "binary/elf/regular_file.h"
#include "objects/file_loader.h"

#include <fcntl.h>

#define READ_SIZE (64 << 10)
/* Start times and modification times are both coarse. */
#define CLOCK_SLACK_NS (2 * NS_PER_SEC)

/* What the reading thread uses. If the file system stalls, that thread is left with it. */
struct reading {
	_Atomic unsigned int references;
	struct credentials *client;
	struct process *process;
	uint64_t since_ns;

	struct jit_home *home;
	int fd;
	uint64_t position;
	struct jit_map *map;
	const char *refusal;
	bool is_over_limit;
};

struct jit_file {
	const struct notifier *notifier;
	pid_t pid;
	struct reading *reading; /* NULL once it has been given up */
	uint64_t read_ns;
	bool has_warned;
};

static void close_map(struct reading *reading)
{
	closep(&reading->fd);
	jit_map_free(TAKE(reading->map));
	reading->position = 0;
}

static void reading_unref(struct reading *reading)
{
	if (!reading || --reading->references)
		return;
	close_map(reading);
	jit_home_unref(reading->home);
	process_unref(reading->process);
	free(reading->client);
	free(reading);
}

/* The start time is read last, to be sure that all before was not of an heir to the pid. */
static struct jit_home *find_home(const struct process *process)
{
	pid_t tid = proc_live_thread(process->pid);
	struct root *root = tid ? root_of(tid, NULL) : NULL;
	struct jit_home *home = jit_home_find(tid, root, false);
	struct proc_stat stat;

	root_unref(root);
	if (proc_read_stat(process->pid, &stat) < 0 || process_was_succeeded(process, &stat))
		jit_home_unref(TAKE(home));
	return home;
}

static const char *reason_to_refuse(const struct reading *reading, const struct stat *status)
{
	uint64_t since = clock_read(CLOCK_REALTIME) - (clock_now() - reading->since_ns);

	if (status->st_uid != 0 && status->st_uid != reading->home->identity.uid)
		return "it belongs to another user; remove it and restart the program";
	if (status->st_mtime < (time_t)((since - MIN(since, CLOCK_SLACK_NS)) / NS_PER_SEC))
		return "it is older than the process; have the runtime write a new one";
	if (status->st_size > JIT_FILE_MAX_SIZE)
		return "it is over the limit of 1 GiB";
	return NULL;
}

/* A map that was deleted is read on, but one that was replaced or emptied is read anew. */
static void open_map(struct reading *reading)
{
	AUTO_FREE char *name = xasprintf("perf-%d.map", reading->home->identity.own_pid);
	AUTO_CLOSE int fd = regular_file_open(reading->home->folder, name);
	struct stat found, held;

	if (fd == -EACCES)
		reading->refusal = "you may not read it; run as its owner";
	if (fd < 0 || fstat(fd, &found) < 0)
		return;
	reading->refusal = reason_to_refuse(reading, &found);
	if (!reading->refusal && reading->fd >= 0 && fstat(reading->fd, &held) == 0 &&
	    held.st_dev == found.st_dev && held.st_ino == found.st_ino &&
	    (uint64_t)found.st_size >= reading->position)
		return;
	close_map(reading);
	if (reading->refusal)
		return;
	reading->fd = take_fd(&fd);
	reading->map = jit_map_new();
}

static int read_map(void *context)
{
	struct reading *reading = context;
	AUTO_FREE char *buffer = xmalloc(READ_SIZE);
	ssize_t n;

	open_map(reading);
	while (reading->map &&
	       (n = pread_all(reading->fd, buffer, READ_SIZE, reading->position)) > 0) {
		reading->position += n;
		if (reading->position > JIT_FILE_MAX_SIZE ||
		    !jit_map_append(reading->map, buffer, n))
			return -EFBIG;
		if (n < READ_SIZE)
			break;
	}
	return 0;
}

static void *run_reading(void *context)
{
	struct reading *reading = context;

	if (!reading->home)
		reading->home = find_home(reading->process);
	if (reading->home && credentials_run(reading->client, read_map, reading) == -EFBIG) {
		close_map(reading);
		reading->is_over_limit = true;
	}
	reading_unref(reading);
	return NULL;
}

static void warn_once(struct jit_file *file, const char *reason)
{
	if (!file->has_warned)
		notify(file->notifier, "ignoring the JIT's map in /tmp of pid %d: %s", file->pid,
		       reason);
	file->has_warned = true;
}

static void give_up(struct jit_file *file, const char *reason)
{
	warn_once(file, reason);
	reading_unref(TAKE(file->reading));
}

static void catch_up(struct jit_file *file)
{
	struct reading *reading = file->reading;
	pthread_t thread;

	file->read_ns = clock_now();
	reading->references++;
	if (thread_start(&thread, "tracectl-load", run_reading, reading) < 0)
		reading->references--;
	else if (!join_unless_stalled(thread, (struct meanwhile){ 0 }))
		give_up(file, "its file system does not answer");
	else if (reading->is_over_limit)
		give_up(file, "it is over the limit of 1 GiB, or of 128 MiB in memory");
	else if (reading->refusal)
		warn_once(file, reading->refusal);
}

struct jit_file *jit_file_new(struct process *process, struct jit_home *home, uint64_t since_ns,
			      const struct credentials *client, const struct notifier *notifier)
{
	struct jit_file *file = xcalloc(1, sizeof(*file));
	struct reading reading = { .references = 1,
				   .client = client ? xmemdup(client, sizeof(*client)) : NULL,
				   .process = process_ref(process),
				   .since_ns = since_ns,
				   .home = jit_home_ref(home),
				   .fd = -1 };

	file->notifier = notifier;
	file->pid = process->pid;
	file->reading = xmemdup(&reading, sizeof(reading));
	return file;
}

void jit_file_free(struct jit_file *file)
{
	if (!file)
		return;
	reading_unref(file->reading);
	free(file);
}

const struct jit_map *jit_file_map(struct jit_file *file, uint64_t time_ns)
{
	if (file->reading && time_ns >= file->read_ns)
		catch_up(file);
	return file->reading ? file->reading->map : NULL;
}
