#include "daemon/bus/descriptors.h"

#include "base/cleanup.h"
#include "base/procfs.h"
#include "base/text.h"

#include <fcntl.h>
#include <sys/stat.h>

bool descriptor_is_pidfd(int fd)
{
	AUTO_FREE char *kind = proc_path_of_fd(fd);

	return streq(kind, "anon_inode:[pidfd]") || text_after(kind, "pidfd:");
}

bool descriptor_closes_at_once(int fd)
{
	struct statx file;

	return (fcntl(fd, F_GETFL) & O_PATH) || descriptor_is_pidfd(fd) ||
	       (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &file) == 0 &&
		S_ISDIR(file.stx_mode));
}
