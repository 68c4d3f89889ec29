#include "capture/output_file.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>

#define HEADER_ROOM 4096

struct task {
	const struct output_file *file;
	char *draft;
	const char *problem; /* where errno does not say it */
};

static int run(int (*work)(void *), struct task *task, struct error *error)
{
	const struct output_file *file = task->file;
	int r = credentials_run(file->client, work, task);

	if (r >= 0)
		return r;
	if (r == -ENOSPC || r == -EDQUOT)
		error_format(error, "%s; make room, or write somewhere else", strerror(-r));
	else if (r == -ENOENT)
		error_format(error, "its folder was deleted; start the capture again");
	else
		error_format(error, "%s; choose another file with -o",
			     task->problem ?: strerror(-r));
	return output_file_blame(file, r, error);
}

int output_file_blame(const struct output_file *file, int code, struct error *error)
{
	const char *folder = file->dir_path ?: "";

	return error_set(error, code, "cannot write %s%s%s: %s", folder,
			 *folder && !text_ends_with(folder, "/") ? "/" : "",
			 file->name ?: "the trace", error->text);
}

bool output_file_is_being_written(const struct output_file *file)
{
	AUTO_CLOSE int fd =
		openat(file->dir, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

/* 1 for a device or FIFO, and 0 where a new file is to be made. */
static int examine(void *context)
{
	struct task *task = context;
	const struct output_file *file = task->file;
	struct stat status;

	if (!file->name[0] || strchr(file->name, '/'))
		return -EISDIR;
	if (strlen(file->name) + strlen(".old") > NAME_MAX)
		return -ENAMETOOLONG;
	if (fstatat(file->dir, file->name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
		if (S_ISCHR(status.st_mode) || S_ISFIFO(status.st_mode))
			return 1;
		if (S_ISDIR(status.st_mode))
			return -EISDIR;
		if (S_ISLNK(status.st_mode))
			task->problem = "it is a symbolic link";
		else if (!S_ISREG(status.st_mode))
			task->problem = "it is not a regular file";
		else if (output_file_is_being_written(file))
			task->problem = "another capture is writing it";
		if (task->problem)
			return -EEXIST;
	}
	return faccessat(file->dir, ".", W_OK | X_OK, AT_EACCESS) < 0 ? negative_errno(errno) : 0;
}

int output_file_check(const struct output_file *file, struct error *error)
{
	int r = run(examine, &(struct task){ .file = file }, error);

	return MIN(r, 0);
}

static int open_special(struct task *task)
{
	AUTO_CLOSE int fd = openat(task->file->dir, task->file->name,
				   O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	struct stat status;

	if (fd < 0 && errno == ENXIO)
		task->problem = "nothing reads from it";
	if (fd < 0 || fstat(fd, &status) < 0 || fcntl(fd, F_SETFL, 0) < 0)
		return negative_errno(errno);
	/* It was swapped for a file since we looked. */
	if (S_ISREG(status.st_mode))
		return -EEXIST;
	if (isatty(fd)) {
		task->problem = "it is a terminal";
		return -EINVAL;
	}
	return take_fd(&fd);
}

static int create(void *context)
{
	struct task *task = context;
	AUTO_FREE char *draft = xasprintf(".tracectl-%d-%" PRIx64, gettid(), clock_now());
	int r = examine(task), fd;

	if (r != 0)
		return r < 0 ? r : open_special(task);
	fd = openat(task->file->dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_NOFOLLOW | O_CLOEXEC,
		    0600);
	if (fd < 0)
		return negative_errno(errno);
	/* So a full disk refuses the file, and is not left with an empty one. */
	if (fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, HEADER_ROOM) < 0 &&
	    (errno == ENOSPC || errno == EDQUOT)) {
		r = -errno;
		close(fd);
		unlinkat(task->file->dir, draft, 0);
		return r;
	}
	flock(fd, LOCK_EX | LOCK_NB);
	task->draft = TAKE(draft);
	return fd;
}

int output_file_create(const struct output_file *file, char **draft, struct error *error)
{
	struct task task = { .file = file };
	int fd = run(create, &task, error);

	*draft = task.draft;
	return fd;
}

static int publish(void *context)
{
	struct task *task = context;
	const struct output_file *file = task->file;
	AUTO_FREE char *old = xasprintf("%s.old", file->name);
	int r = examine(task);

	if (r != 0)
		return r < 0 ? r : -EEXIST;
	if ((renameat(file->dir, file->name, file->dir, old) < 0 && errno != ENOENT) ||
	    renameat(file->dir, task->draft, file->dir, file->name) < 0)
		return negative_errno(errno);
	return 0;
}

int output_file_publish(const struct output_file *file, char **draft, struct error *error)
{
	int r = *draft ? run(publish, &(struct task){ .file = file, .draft = *draft }, error) : 0;

	if (r < 0)
		output_file_discard(file, draft);
	free(TAKE(*draft));
	return r;
}

static int discard(void *context)
{
	struct task *task = context;

	return unlinkat(task->file->dir, task->draft, 0);
}

void output_file_discard(const struct output_file *file, char **draft)
{
	if (*draft)
		credentials_run(file->client, discard,
				&(struct task){ .file = file, .draft = *draft });
	free(TAKE(*draft));
}

int output_file_open(const struct output_file *file, struct error *error)
{
	char *draft;
	AUTO_CLOSE int fd = output_file_create(file, &draft, error);
	int r = fd < 0 ? fd : output_file_publish(file, &draft, error);

	return r < 0 ? r : take_fd(&fd);
}
