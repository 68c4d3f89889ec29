#include "objects/root.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/procfs.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static bool identify(int dir, const char *path, struct root *root)
{
	struct statx stat;

	if (statx(dir, path, AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO | STATX_MNT_ID, &stat) <
	    0)
		return false;
	root->mount = stat.stx_mnt_id;
	root->inode = stat.stx_ino;
	return true;
}

struct root *root_of(pid_t tid, struct root *likely)
{
	struct proc_path path = proc_path(tid, "root");
	struct root found = { .references = 1 };
	AUTO_CLOSE int fd = -1;

	if (likely && identify(AT_FDCWD, path.text, &found) && root_equal(&found, likely))
		return root_ref(likely);
	fd = open(path.text, O_PATH | O_CLOEXEC);
	if (fd < 0 || !identify(fd, "", &found))
		return NULL;
	found.fd = take_fd(&fd);
	return xmemdup(&found, sizeof(found));
}

struct root *root_ref(struct root *root)
{
	if (root)
		root->references++;
	return root;
}

void root_unref(struct root *root)
{
	if (!root || --root->references)
		return;
	close(root->fd);
	free(root);
}

bool root_equal(const struct root *a, const struct root *b)
{
	return a && b && a->mount == b->mount && a->inode == b->inode;
}

int root_open(const struct root *root, const char *path, bool cached_only)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT };
	int fd;

	if (!root)
		return -ESRCH;
	if (cached_only)
		how.resolve |= RESOLVE_CACHED;
	fd = syscall(SYS_openat2, root->fd, path, &how, sizeof(how));
	return fd < 0 ? negative_errno(errno) : fd;
}
