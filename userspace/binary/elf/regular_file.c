#include "binary/elf/regular_file.h"

#include "base/cleanup.h"
#include "base/error.h"
#include "base/procfs.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static int pin_in_root(int root, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	int fd, tries = 8;

	/* EAGAIN: a rename or a mount somewhere raced with a ".." of the path. */
	do
		fd = syscall(SYS_openat2, root, path, &how, sizeof(how));
	while (fd < 0 && errno == EAGAIN && --tries);
	return fd;
}

int regular_file_open(int root, const char *path)
{
	AUTO_CLOSE int pin = root < 0 ? open(path, O_PATH | O_CLOEXEC) : pin_in_root(root, path);
	struct stat status;
	int fd;

	if (pin < 0 || fstat(pin, &status) < 0)
		return negative_errno(errno);
	if (!S_ISREG(status.st_mode))
		return -EINVAL;
	/* Without O_NONBLOCK, a lease on the file would hold us up. */
	fd = open(proc_fd_link(pin).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd < 0 ? negative_errno(errno) : fd;
}
