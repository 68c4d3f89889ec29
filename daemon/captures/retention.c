#include "daemon/captures/retention.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/vec.h"
#include "capture/output_file.h"
#include "trace/format.h"
#include "trace/rotated_name.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#define HEADROOM_SHARE 8

struct candidate {
	char *name;
	uint64_t size, disk_size, written_wall_ns;
};

struct sweep {
	const struct retention_settings *settings;
	int dir;
	const char *output;
	VEC(struct candidate) files;
	uint64_t total_size;
	/* Counted, since some file systems take a while to show what was freed. */
	uint64_t to_free, freed;
	size_t deleted;
};

/* Never blocks on a FIFO, and never follows a link. */
static int open_entry(const struct sweep *sweep, const char *name)
{
	return openat(sweep->dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static bool is_trace(const struct sweep *sweep, const char *name)
{
	AUTO_CLOSE int fd = open_entry(sweep, name);
	char magic[TRACE_MAGIC_SIZE];
	ssize_t size = pread_all(fd, magic, sizeof(magic), 0);

	return size >= 0 && memcmp(magic, TRACE_MAGIC, size) == 0;
}

/* Lists only traces, so that nothing else counts against the size. */
static void consider(struct sweep *sweep, const char *name)
{
	struct candidate file = { 0 };
	struct stat status;

	if (!rotated_name_stem(name) ||
	    (sweep->output && !rotated_name_belongs_to(name, sweep->output)) ||
	    fstatat(sweep->dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISREG(status.st_mode) || status.st_uid != geteuid() || !is_trace(sweep, name))
		return;
	file.size = status.st_size;
	file.disk_size = status.st_blocks * S_BLKSIZE;
	file.written_wall_ns = MAX(status.st_mtim.tv_sec, 0) * NS_PER_SEC + status.st_mtim.tv_nsec;
	file.name = xstrdup(name);
	vec_push(&sweep->files, file);
	sweep->total_size += file.size;
}

static int list_files(struct sweep *sweep)
{
	AUTO_CLOSE int fd = openat(sweep->dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	CLEANUP(closedirp) DIR *folder = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	if (!folder)
		return negative_errno(errno);
	take_fd(&fd);
	while ((entry = readdir(folder)))
		consider(sweep, entry->d_name);
	return 0;
}

static int compare_ages(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	return COMPARE(first->written_wall_ns, second->written_wall_ns)
		       ?: strcmp(first->name, second->name);
}

static bool is_being_written(const struct sweep *sweep, const struct candidate *file)
{
	return output_file_is_being_written(
		&(struct output_file){ .dir = sweep->dir, .name = file->name });
}

/* With some room above the floor, so that the captures do not meet it between two sweeps. */
static uint64_t shortfall(const struct retention_settings *settings, int dir)
{
	uint64_t wanted = settings->min_free + settings->min_free / HEADROOM_SHARE;

	return wanted ? wanted - MIN(wanted, disk_free_bytes(dir)) : 0;
}

bool retention_lacks_room(const struct retention_settings *settings, int dir)
{
	return shortfall(settings, dir);
}

static bool is_due(const struct sweep *sweep, const struct candidate *file, uint64_t now_ns)
{
	const struct retention_settings *limits = sweep->settings;

	return sweep->freed < sweep->to_free ||
	       (limits->max_size && sweep->total_size > limits->max_size) ||
	       (limits->max_age_ns && file->written_wall_ns + limits->max_age_ns < now_ns);
}

static int run_sweep(struct sweep *sweep)
{
	uint64_t now_ns = clock_read(CLOCK_REALTIME);
	int r = list_files(sweep);

	if (r < 0)
		return r;
	sweep->to_free = shortfall(sweep->settings, sweep->dir);
	vec_sort(&sweep->files, compare_ages);
	vec_foreach(file, &sweep->files) {
		if (!is_due(sweep, file, now_ns) || is_being_written(sweep, file))
			continue;
		if (unlinkat(sweep->dir, file->name, 0) == 0)
			sweep->deleted++;
		else if (errno != ENOENT)
			return negative_errno(errno);
		sweep->total_size -= file->size;
		sweep->freed += file->disk_size;
	}
	return 0;
}

size_t retention_apply(const struct retention_settings *settings, int dir, const char *output,
		       const struct notifier *notifier)
{
	struct sweep sweep = { .settings = settings, .dir = dir, .output = output };
	int r;

	if (!retention_is_on(settings))
		return 0;
	r = run_sweep(&sweep);
	if (r < 0)
		notify(notifier,
		       "cannot delete the old files of %s: %s; check the folder's permissions",
		       output ?: "the captures", strerror(-r));
	vec_foreach(file, &sweep.files)
		free(file->name);
	vec_free(&sweep.files);
	return sweep.deleted;
}
