#include "daemon/captures/retention.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "trace/rotated_name.h"
#include "trace/scanner.h"

#include <fcntl.h>
#include <sys/stat.h>

struct candidate {
	char *name;
	size_t stem;
	uint64_t size, written_wall_ns;
	bool is_newest; /* of its output */
};

struct sweep {
	const struct retention_settings *settings;
	int dir;
	const char *output;
	VEC(struct candidate) files;
	uint64_t total_size;
	size_t deleted;
};

/* Never blocks on a FIFO, and never follows a link. */
static int open_entry(const struct sweep *sweep, const char *name)
{
	return openat(sweep->dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

static bool read_preamble(int fd, struct trace_preamble *preamble)
{
	return pread_all(fd, preamble, sizeof(*preamble), 0) == sizeof(*preamble) &&
	       memcmp(preamble->magic, TRACE_MAGIC, TRACE_MAGIC_SIZE) == 0;
}

static bool is_trace(const struct sweep *sweep, const char *name)
{
	AUTO_CLOSE int fd = open_entry(sweep, name);
	struct trace_preamble preamble;

	return read_preamble(fd, &preamble);
}

/* Lists only traces, so that nothing else counts against the size. */
static void consider(struct sweep *sweep, const char *name)
{
	struct candidate file = { .stem = rotated_name_stem(name) };
	struct stat status;

	if (!file.stem || (sweep->output && !rotated_name_belongs_to(name, sweep->output)) ||
	    fstatat(sweep->dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    !S_ISREG(status.st_mode) || status.st_uid != geteuid() || !is_trace(sweep, name))
		return;
	file.size = status.st_size;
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

static int compare_names(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	return COMPARE(first->stem, second->stem) ?: strcmp(first->name, second->name);
}

static int compare_ages(const void *a, const void *b)
{
	const struct candidate *first = a, *second = b;

	return COMPARE(first->written_wall_ns, second->written_wall_ns) ?: compare_names(a, b);
}

/* By name and by age, which differ once the clock has been set back. */
static void mark_newest(struct sweep *sweep)
{
	struct candidate *last_written = NULL;

	vec_sort(&sweep->files, compare_names);
	vec_foreach(file, &sweep->files) {
		const struct candidate *next = file + 1;

		if (!last_written || compare_ages(last_written, file) < 0)
			last_written = file;
		if (next < sweep->files.items + sweep->files.count && next->stem == file->stem &&
		    strncmp(next->name, file->name, file->stem) == 0)
			continue;
		file->is_newest = true;
		TAKE(last_written)->is_newest = true;
	}
}

static bool is_complete(const struct sweep *sweep, const struct candidate *file)
{
	AUTO_CLOSE int fd = open_entry(sweep, file->name);
	struct trace_source source = { .fd = fd, .size = file->size };
	struct trace_preamble preamble;
	struct scanner scanner;

	if (!read_preamble(fd, &preamble))
		return false;
	source.file_id = preamble.file_id;
	scanner_init(&scanner, &source);
	while (scanner_next(&scanner))
		if (scanner.head.kind == CHUNK_END)
			return true;
	return false;
}

static bool is_due(const struct sweep *sweep, const struct candidate *file, uint64_t now_ns)
{
	const struct retention_settings *limits = sweep->settings;

	return (limits->max_size && sweep->total_size > limits->max_size) ||
	       (limits->max_age_ns && file->written_wall_ns + limits->max_age_ns < now_ns);
}

static int run_sweep(struct sweep *sweep)
{
	uint64_t now_ns = clock_read(CLOCK_REALTIME);
	int r = list_files(sweep);

	if (r < 0)
		return r;
	mark_newest(sweep);
	vec_sort(&sweep->files, compare_ages);
	vec_foreach(file, &sweep->files) {
		if (!is_due(sweep, file, now_ns) || (file->is_newest && !is_complete(sweep, file)))
			continue;
		if (unlinkat(sweep->dir, file->name, 0) == 0)
			sweep->deleted++;
		else if (errno != ENOENT)
			return negative_errno(errno);
		sweep->total_size -= file->size;
	}
	return 0;
}

size_t retention_apply(const struct retention_settings *settings, int dir, const char *output,
		       const struct notifier *notifier)
{
	struct sweep sweep = { .settings = settings, .dir = dir, .output = output };
	int r;

	if (!settings->max_age_ns && !settings->max_size)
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
