#include "objects/root.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/procfs.h"
#include "base/text.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define MAX_ROOT_DEPTH 64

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

	if (likely && !identify(AT_FDCWD, path.text, &found))
		return NULL;
	if (root_equal(&found, likely))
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

static bool leads_to(const struct root *root, const char *path, int file)
{
	AUTO_CLOSE int fd = root_open(root, path, false);
	struct stat found, wanted;

	return fd >= 0 && fstat(fd, &found) == 0 && fstat(file, &wanted) == 0 &&
	       found.st_dev == wanted.st_dev && found.st_ino == wanted.st_ino;
}

int root_locate_file(const struct root *root, int file, const char **path)
{
	AUTO_FREE char *prefix = NULL;
	AUTO_CLOSE int held = -1;
	struct root outer, below;
	const char *inside;

	if (!root || leads_to(root, *path, file))
		return -1;
	prefix = proc_path_of_fd(root->fd);
	inside = text_after(*path, prefix);
	if (inside && inside[0] == '/') {
		*path = inside;
		return -1;
	}
	outer = (struct root){ .fd = root->fd, .mount = root->mount, .inode = root->inode };
	for (int depth = 0; depth < MAX_ROOT_DEPTH; depth++) {
		below = outer;
		outer.fd = openat(below.fd, "..", O_PATH | O_CLOEXEC);
		closep(&held);
		held = outer.fd;
		if (held < 0 || !identify(held, "", &outer))
			break;
		if (root_equal(&outer, &below))
			return leads_to(&outer, *path, file) ? take_fd(&held) : -1;
	}
	return -1;
}
