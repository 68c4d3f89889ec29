#include "target/jit_file.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "binary/elf/regular_file.h"
#include "objects/stall_guard.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/stat.h>

#define READ_SIZE (64 << 10)
/* Start times and modification times are both coarse. */
#define CLOCK_SLACK_NS (2 * NS_PER_SEC)

struct jit_file {
	_Atomic unsigned int references;
	struct file_cache *files;
	struct process *process;
	uint64_t since_ns;
	_Atomic(struct jit_home *) home;

	_Atomic uint64_t read_ns; /* when the last reading that has ended began */
	_Atomic bool is_reading, is_given_up;
	pthread_mutex_t map_lock;
	struct jit_map *map;

	/* For the one reading that is under way. */
	int fd;
	uint64_t position;
	const char *refusal;
	bool is_over_limit, has_warned;
};

struct jit_file *jit_file_new(struct file_cache *files, struct process *process, uint64_t since_ns)
{
	struct jit_file *file = xmalloc(sizeof(*file));

	*file = (struct jit_file){ .references = 1,
				   .files = files,
				   .process = process_ref(process),
				   .since_ns = since_ns,
				   .map_lock = PTHREAD_MUTEX_INITIALIZER,
				   .fd = -1 };
	return file;
}

/* Takes `fd`, which may be negative, and starts with an empty map of it. */
static void replace_map(struct jit_file *file, int fd)
{
	LOCK_SCOPE(&file->map_lock);

	closep(&file->fd);
	jit_map_free(file->map);
	file->fd = fd;
	file->map = fd < 0 ? NULL : jit_map_new();
	file->position = 0;
}

struct jit_file *jit_file_ref(struct jit_file *file)
{
	file->references++;
	return file;
}

void jit_file_unref(struct jit_file *file)
{
	if (!file || --file->references)
		return;
	replace_map(file, -1);
	jit_home_unref(file->home);
	process_unref(file->process);
	free(file);
}

void jit_file_set_home(struct jit_file *file, struct jit_home *home)
{
	struct jit_home *none = NULL;

	if (!atomic_compare_exchange_strong(&file->home, &none, jit_home_ref(home)))
		jit_home_unref(home);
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

static const char *reason_to_refuse(const struct jit_file *file, const struct stat *status)
{
	uint64_t since = clock_read(CLOCK_REALTIME) - (clock_now() - file->since_ns);

	if (status->st_uid != 0 && status->st_uid != file->home->identity.uid)
		return "it belongs to another user; remove it and restart the program";
	if (status->st_mtime < (time_t)((since - MIN(since, CLOCK_SLACK_NS)) / NS_PER_SEC))
		return "it is older than the process; have the runtime write a new one";
	if (status->st_size > JIT_FILE_MAX_SIZE)
		return "it is over the limit of 1 GiB";
	return NULL;
}

/* A map that was deleted is read on, but one that was replaced or emptied is read anew. */
static void open_map(struct jit_file *file)
{
	AUTO_FREE char *name = xasprintf("perf-%d.map", file->home->identity.own_pid);
	AUTO_CLOSE int fd = regular_file_open(file->home->folder, name);
	struct stat found, held;

	if (fd == -EACCES)
		file->refusal = "you may not read it; run as its owner";
	if (fd < 0 || fstat(fd, &found) < 0)
		return;
	file->refusal = reason_to_refuse(file, &found);
	if (!file->refusal && file->fd >= 0 && fstat(file->fd, &held) == 0 &&
	    held.st_dev == found.st_dev && held.st_ino == found.st_ino &&
	    (uint64_t)found.st_size >= file->position)
		return;
	replace_map(file, file->refusal ? -1 : take_fd(&fd));
}

static int read_map(void *context)
{
	struct jit_file *file = context;
	AUTO_FREE char *buffer = xmalloc(READ_SIZE);
	ssize_t n;

	open_map(file);
	while (file->map && (n = pread_all(file->fd, buffer, READ_SIZE, file->position)) > 0) {
		LOCK_SCOPE(&file->map_lock);

		file->position += n;
		if (file->position > JIT_FILE_MAX_SIZE || !jit_map_append(file->map, buffer, n))
			return -EFBIG;
		if (n < READ_SIZE)
			break;
	}
	return 0;
}

/* A loader and its reading thread may each outlive the capture. */
static struct jit_file *hold_with_cache(struct jit_file *file)
{
	file_cache_ref(file->files);
	return jit_file_ref(file);
}

static void release_with_cache(struct jit_file *file)
{
	struct file_cache *files = file->files;

	jit_file_unref(file);
	file_cache_unref(files);
}

static void *read_as_client(void *context)
{
	struct jit_file *file = context;
	struct jit_home *home = file->home ? NULL : find_home(file->process);

	jit_file_set_home(file, home);
	jit_home_unref(home);
	if (file->home &&
	    credentials_run(file_cache_client(file->files), read_map, file) == -EFBIG) {
		replace_map(file, -1);
		file->is_over_limit = true;
	}
	release_with_cache(file);
	return NULL;
}

static void warn_once(struct jit_file *file, const char *reason)
{
	AUTO_FREE char *text = xasprintf("ignoring the JIT's map in /tmp of pid %d: %s",
					 file->process->pid, reason);

	if (!file->has_warned)
		file_cache_tell_once(file->files, text);
	file->has_warned = true;
}

static void load(void *context)
{
	struct jit_file *file = context;
	uint64_t start_ns = clock_now();
	int r = run_unless_stalled(read_as_client, hold_with_cache(file));

	file->is_given_up = r == -ETIMEDOUT || (r == 0 && file->is_over_limit);
	if (r == -ETIMEDOUT)
		warn_once(file, "its file system does not answer");
	else if (r < 0)
		release_with_cache(file);
	else if (file->is_over_limit)
		warn_once(file, "it is over the limit of 1 GiB, or of 128 MiB in memory");
	else if (file->refusal)
		warn_once(file, file->refusal);
	file->read_ns = start_ns;
	file->is_reading = false;
	file_cache_tell_loaded(file->files);
	release_with_cache(file);
}

bool jit_file_catch_up(struct jit_file *file, uint64_t time_ns)
{
	if (time_ns < file->read_ns || file->is_given_up)
		return true;
	if (atomic_exchange(&file->is_reading, true))
		return false;
	if (!file->is_given_up) {
		if (object_store_run(file_cache_store(file->files), LOAD_URGENT, load,
				     hold_with_cache(file)) == 0)
			return false;
		release_with_cache(file);
	}
	file->is_reading = false;
	return true;
}

bool jit_file_exists(struct jit_file *file)
{
	LOCK_SCOPE(&file->map_lock);

	return file->map && !file->is_given_up;
}

char *jit_file_find(struct jit_file *file, uint64_t address)
{
	LOCK_SCOPE(&file->map_lock);
	const char *name =
		file->map && !file->is_given_up ? jit_map_find(file->map, address) : NULL;

	return name ? xstrdup(name) : NULL;
}
