#include "target/resolve.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "target/cgroup.h"
#include "target/container_search.h"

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
	fd = cgroup_open(root, path);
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

static int open_unit(int root, const char *name, struct error *error)
{
	static const char *const types[] = { ".service", ".scope", ".slice", ".socket", ".mount" };
	AUTO_FREE char *full_name = NULL;
	struct search search = { 0 };
	bool typed = false;
	int fd = -1;

	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		typed |= text_ends_with(name, types[i]);
	search.name = full_name = xasprintf("%s%s", name, typed ? "" : ".service");
	cgroup_walk(root, match_unit, &search);
	if (search.rival)
		fd = error_set(error, ENOTUNIQ,
			       "more than one unit matches %s; give --cgroup %s or %s", full_name,
			       search.best, search.rival);
	else if (!search.best || (fd = cgroup_open(root, search.best)) < 0)
		fd = error_set(error, ENOENT, "no unit %s is running; see `systemctl list-units`",
			       full_name);
	free(search.best);
	free(search.rival);
	return fd;
}

static int refuse_rivals(enum target_kind kind, const char *name,
			 const struct container_match *matches, struct error *error)
{
	const char *what = kind == TARGET_POD ? "pod" : "container";

	if (streq(matches[0].title, matches[1].title))
		return error_set(error, ENOTUNIQ,
				 "more than one %s matches %s; give --cgroup %s or %s", what, name,
				 matches[0].path, matches[1].path);
	/* Under some cgroup drivers, the containers of a pod have no cgroup in common. */
	if (kind == TARGET_POD && !container_pod_path_length(matches[0].path))
		return error_set(error, ENOTUNIQ,
				 "the pod %s has no cgroup of its own; give one of its containers, "
				 "such as --container %s",
				 name, matches[1].title);
	return error_set(error, ENOTUNIQ,
			 "more than one %s matches %s; name one, such as %s or %s%s", what, name,
			 matches[0].title, matches[1].title,
			 container_fit_is_by_name(matches[0].fit)
				 ? ", or take them all with a capture in tracectld.conf"
				 : "");
}

static int open_container(int root, enum target_kind kind, const char *name,
			  struct standing_search *standing, struct error *error)
{
	CLEANUP(container_cache_clear) struct container_cache once = { 0 };
	CLEANUP(match_list_free) match_list matches = { 0 };
	const struct container_match *best;
	int fd = -1;

	container_search(root, kind, name, standing ? &standing->containers : &once, &matches);
	best = matches.count ? matches.items : NULL;
	if (standing)
		standing->takes_replicas = best && container_fit_is_by_name(best->fit);
	if (standing && standing->takes_replicas)
		fd = cgroup_open(root, "/");
	else if (best && matches.count > 1 && best[0].fit == best[1].fit)
		return refuse_rivals(kind, name, best, error);
	else if (best)
		fd = cgroup_open(root, best->path);
	if (fd >= 0)
		return fd;
	if (kind == TARGET_POD)
		return error_set(
			error, ENOENT,
			"no pod %s is running on this node; see `kubectl get pods -A -o wide`",
			name);
	return error_set(error, ENOENT,
			 "no container %s is running; see its runtime's list, or give its --cgroup",
			 name);
}

int target_open_cgroup(enum target_kind kind, const char *name, struct standing_search *standing,
		       struct error *error)
{
	AUTO_CLOSE int root = cgroup_open_root();

	if (root < 0)
		return error_set(error, ENOTSUP,
				 "cgroup v2 is not mounted; mount it, or use --pid");
	if (kind == TARGET_CGROUP)
		return open_by_path(root, name, error);
	return kind == TARGET_UNIT ? open_unit(root, name, error)
				   : open_container(root, kind, name, standing, error);
}
