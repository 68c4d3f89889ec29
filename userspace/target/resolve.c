#include "target/resolve.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "target/cgroup.h"
#include "target/container.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

int target_open_pid(pid_t pid, struct error *error)
{
	AUTO_CLOSE int fd = syscall(SYS_pidfd_open, pid, 0);
	int failure = errno;
	struct proc_stat stat;
	bool exists = proc_read_stat(pid, &stat) == 0;

	if (exists && stat.kernel_thread)
		return error_set(error, EINVAL,
				 "cannot trace pid %d: %s is a kernel thread; --all samples those",
				 pid, stat.name);
	if (exists && !proc_live_thread(pid))
		return error_set(
			error, ESRCH,
			"cannot trace pid %d: it has exited and is a zombie; give a running "
			"process",
			pid);
	if (fd >= 0)
		return take_fd(&fd);
	if (exists && (failure == EINVAL || failure == ENOENT))
		return error_set(
			error, EINVAL,
			"cannot trace pid %d: it is a thread; give its process, the Tgid in "
			"/proc/%d/status",
			pid, pid);
	return error_set(error, failure, "cannot trace pid %d: %s; find the right one with `ps -e`",
			 pid, failure == ESRCH ? "there is no such process" : strerror(failure));
}

static int open_folder(int root, const char *path)
{
	path += strspn(path, "/");
	return openat(root, *path ? path : ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* A folder of the mounted hierarchy, or a path as /proc/PID/cgroup has it. */
static int open_by_path(int root, const char *path, struct error *error)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs status = { 0 };

	if (fd >= 0 && fstatfs(fd, &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC)
		return take_fd(&fd);
	if (status.f_type == CGROUP_SUPER_MAGIC)
		return error_set(
			error, EINVAL,
			"%s is a v1 cgroup; give the path after \"0::\" in /proc/PID/cgroup", path);
	closep(&fd);
	fd = open_folder(root, path);
	if (fd >= 0 && fstatfs(fd, &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC)
		return take_fd(&fd);
	return error_set(error, ENOENT,
			 "there is no cgroup %s; give the path after \"0::\" in /proc/PID/cgroup",
			 path);
}

struct search {
	const char *name;
	int rank; /* of the best matches so far; lower is better */
	char *best, *rival;
};

static void consider(struct search *search, const char *path, int rank)
{
	if (search->best && rank > search->rank)
		return;
	free(TAKE(search->rival));
	if (search->best && rank == search->rank) {
		search->rival = xstrdup(path);
		return;
	}
	free(search->best);
	search->best = xstrdup(path);
	search->rank = rank;
}

static bool match_container(void *context, int dir, const char *path)
{
	struct search *search = context;
	struct container_info info;

	if (cgroup_is_populated(dir) <= 0)
		return false;
	container_describe(path, &info);
	if (!info.id[0])
		return true;
	if (streq(info.id, search->name) || streq(info.name, search->name))
		consider(search, path, 0);
	else if (text_after(info.id, search->name))
		consider(search, path, 1);
	return false;
}

/* The system's own unit ranks before one of that name in a user's manager or a container. */
static bool match_unit(void *context, int dir, const char *path)
{
	struct search *search = context;
	const char *name = path_base(path);
	int managers = 0;

	if (cgroup_is_populated(dir) <= 0)
		return false;
	if (!streq(name, search->name))
		return true;
	for (const char *slash = path + 1; (slash = strchr(slash, '/')); slash++)
		managers += slash - path < 6 || strncmp(slash - 6, ".slice", 6) != 0;
	consider(search, path, managers);
	return false;
}

static int open_by_search(int root, enum target_kind kind, const char *name, struct error *error)
{
	static const char *const types[] = { ".service", ".scope", ".slice", ".socket", ".mount" };
	bool is_unit = kind == TARGET_UNIT, typed = !is_unit;
	const char *what = is_unit ? "unit" : "container";
	AUTO_FREE char *full_name = NULL;
	struct search search = { 0 };
	int fd = -1;

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		typed |= text_ends_with(name, types[i]);
	search.name = full_name = xasprintf("%s%s", name, typed ? "" : ".service");
	cgroup_walk(root, is_unit ? match_unit : match_container, &search);
	if (search.rival)
		fd = error_set(
			error, ENOTUNIQ,
			"more than one %s matches %s; give more of its id, or --cgroup %s or %s",
			what, full_name, search.best, search.rival);
	else if (!search.best || (fd = open_folder(root, search.best)) < 0)
		fd = error_set(error, ENOENT, "no %s %s is running; see %s", what, full_name,
			       is_unit ? "`systemctl list-units`"
				       : "its runtime's list, or give its --cgroup");
	free(search.best);
	free(search.rival);
	return fd;
}

int target_open_cgroup(enum target_kind kind, const char *name, struct error *error)
{
	AUTO_CLOSE int root = cgroup_open_root();

	if (root < 0)
		return error_set(error, ENOTSUP,
				 "cgroup v2 is not mounted; mount it, or use --pid");
	return kind == TARGET_CGROUP ? open_by_path(root, name, error)
				     : open_by_search(root, kind, name, error);
}
