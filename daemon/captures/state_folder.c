#include "daemon/captures/state_folder.h"

#include "base/cleanup.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

/* Users reach their own folders through it, but have no need to list it. */
static int open_locked(const char *path, struct error *error)
{
	AUTO_CLOSE int fd = -1;

	if ((mkdir(path, 0711) == 0 && chmod(path, 0711) == 0) || errno == EEXIST)
		fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return error_set(
			error, errno,
			"cannot use the state folder %s: %m; run as root, or choose another "
			"--state-dir",
			path);
	if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
		return error_set(error, EBUSY,
				 "another daemon uses the state folder %s; stop it, or choose "
				 "another --state-dir",
				 path);
	return take_fd(&fd);
}

int state_folder_open(struct state_folder *folder, const char *path, struct error *error)
{
	folder->fd = open_locked(path, error);
	if (folder->fd < 0)
		return folder->fd;
	folder->path = realpath(path, NULL);
	return folder->path ? 0
			    : error_set(error, errno, "cannot use the state folder %s: %m", path);
}

void state_folder_close(struct state_folder *folder)
{
	closep(&folder->fd);
	free(TAKE(folder->path));
}

bool state_folder_is_stale(const struct state_folder *folder)
{
	struct stat held, named;

	if (stat(folder->path, &named) < 0)
		return errno == ENOENT;
	return fstat(folder->fd, &held) < 0 || held.st_dev != named.st_dev ||
	       held.st_ino != named.st_ino;
}

int state_folder_reopen(struct state_folder *folder, struct error *error)
{
	AUTO_CLOSE int fd = open_locked(folder->path, error);

	if (fd < 0)
		return fd;
	if (faccessat(fd, ".", W_OK, AT_EACCESS) < 0)
		return error_set(error, errno,
				 "cannot use the new state folder %s: %m; restart the daemon",
				 folder->path);
	close(folder->fd);
	folder->fd = take_fd(&fd);
	return 0;
}
