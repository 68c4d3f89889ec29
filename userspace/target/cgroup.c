#include "target/cgroup.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/error.h"
#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/vfs.h>

#define FILEID_KERNFS 0xfe
#define MAX_DEPTH 64
#define PROCS_FILE_MAX (64 << 20)

DEFINE_CLEANUP(FILE *, endmntent)

static int open_if_v2(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs status;

	if (fd < 0 || fstatfs(fd, &status) < 0 || status.f_type != CGROUP2_SUPER_MAGIC)
		return -ENOENT;
	return take_fd(&fd);
}

int cgroup_open_root(void)
{
	CLEANUP(endmntentp) FILE *mounts = NULL;
	int fd = open_if_v2("/sys/fs/cgroup");
	char text[2 * PATH_MAX];
	struct mntent mount;

	if (fd < 0)
		fd = open_if_v2("/sys/fs/cgroup/unified");
	if (fd < 0)
		mounts = setmntent("/proc/self/mounts", "re");
	while (fd < 0 && mounts && getmntent_r(mounts, &mount, text, sizeof(text)))
		if (streq(mount.mnt_type, "cgroup2"))
			fd = open_if_v2(mount.mnt_dir);
	return fd;
}

int cgroup_open(int root, const char *path)
{
	path += strspn(path, "/");
	return openat(root, *path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

char *cgroup_path_of(uint64_t id)
{
	AUTO_FREE struct file_handle *handle = xmalloc(sizeof(*handle) + sizeof(id));
	AUTO_CLOSE int root = cgroup_open_root(), fd = -1;
	AUTO_FREE char *mount = NULL, *path = NULL;
	const char *inside;

	*handle = (struct file_handle){ .handle_bytes = sizeof(id), .handle_type = FILEID_KERNFS };
	memcpy(handle->f_handle, &id, sizeof(id));
	if (root >= 0)
		fd = open_by_handle_at(root, handle, O_PATH | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	mount = proc_path_of_fd(root);
	path = proc_path_of_fd(fd);
	inside = text_after(path, mount);
	return inside ? xstrdup(*inside ? inside : "/") : NULL;
}

static void walk(int parent, const char *prefix, int depth,
		 bool (*visit)(void *context, int dir, const char *path), void *context)
{
	int fd = openat(parent, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	CLEANUP(closedirp) DIR *dir = fd < 0 ? NULL : fdopendir(fd);
	const struct dirent *entry;

	while (dir && (entry = readdir(dir))) {
		AUTO_FREE char *path = NULL;
		AUTO_CLOSE int child = -1;

		if (entry->d_type != DT_DIR || streq(entry->d_name, ".") ||
		    streq(entry->d_name, ".."))
			continue;
		child = openat(fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		path = xasprintf("%s/%s", prefix, entry->d_name);
		if (child >= 0 && visit(context, child, path) && depth < MAX_DEPTH)
			walk(child, path, depth + 1, visit, context);
	}
}

void cgroup_walk(int dir, bool (*visit)(void *context, int dir, const char *path), void *context)
{
	walk(dir, "", 1, visit, context);
}

static bool list_own(void *context, int dir, UNUSED const char *path)
{
	AUTO_FREE char *text = NULL;
	pid_list *pids = context;
	char *rest, *line;

	if (read_file_at(dir, "cgroup.procs", PROCS_FILE_MAX, &text, NULL) < 0)
		return true;
	/* One that is outside our pid namespace is listed as 0. */
	for (rest = text; (line = strsep(&rest, "\n"));)
		if (strtol(line, NULL, 10) > 0)
			vec_push(pids, strtol(line, NULL, 10));
	return true;
}

void cgroup_list_processes(int dir, pid_list *pids)
{
	list_own(pids, dir, "");
	cgroup_walk(dir, list_own, pids);
}

int cgroup_is_populated(int dir)
{
	AUTO_FREE char *text = NULL;
	int r = read_file_at(dir, "cgroup.events", 4096, &text, NULL);

	/* The root has no such file, and is never empty. */
	if (r == -ENOENT && faccessat(dir, "cgroup.procs", F_OK, 0) == 0)
		return 1;
	return r < 0 ? r : strstr(text, "populated 1") != NULL;
}
