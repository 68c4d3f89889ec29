#include "base/procfs.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/io.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/sysmacros.h>

#define PF_KTHREAD 0x00200000
#define SMALL_FILE_MAX (1 << 20)

struct proc_path proc_path(pid_t pid, const char *name)
{
	struct proc_path path;

	snprintf(path.text, sizeof(path.text), "/proc/%d/%s", pid, name);
	return path;
}

struct proc_path proc_fd_link(int fd)
{
	struct proc_path link;

	snprintf(link.text, sizeof(link.text), "/proc/self/fd/%d", fd);
	return link;
}

char *proc_path_of_fd(int fd)
{
	char path[PATH_MAX];
	ssize_t length = readlink(proc_fd_link(fd).text, path, sizeof(path));

	return xstrndup(path, MAX(length, 0));
}

/* `label` starts with a newline, which the kernel escapes in a thread's name. */
static const char *last_value_of(const char *status, const char *label)
{
	const char *line = strstr(status, label);

	return line ? memrchr(line, '\t', strchrnul(line + 1, '\n') - line) : NULL;
}

int proc_read_identity(pid_t tid, struct proc_identity *identity)
{
	AUTO_FREE char *text = NULL;
	int r = read_file_at(AT_FDCWD, proc_path(tid, "status").text, SMALL_FILE_MAX, &text, NULL);
	const char *uid, *pid;

	if (r < 0)
		return r;
	uid = last_value_of(text, "\nUid:");
	pid = last_value_of(text, "\nNStgid:") ?: last_value_of(text, "\nTgid:");
	if (!uid || !pid)
		return -ESRCH;
	*identity = (struct proc_identity){ strtoul(uid, NULL, 10), strtol(pid, NULL, 10) };
	return 0;
}

uint64_t proc_count_switches(pid_t tid)
{
	AUTO_FREE char *text = NULL;

	if (read_file_at(AT_FDCWD, proc_path(tid, "status").text, SMALL_FILE_MAX, &text, NULL) < 0)
		return 0;
	return strtoull(last_value_of(text, "\nvoluntary_ctxt_switches:") ?: "", NULL, 10) +
	       strtoull(last_value_of(text, "\nnonvoluntary_ctxt_switches:") ?: "", NULL, 10);
}

int proc_read_stat(pid_t tid, struct proc_stat *stat)
{
	uint64_t suspended = clock_read(CLOCK_BOOTTIME) - clock_offsets.boottime_ns;
	uint64_t ticks, since_boot;
	AUTO_FREE char *text = NULL;
	const char *open, *close;
	unsigned int flags;
	char name[32];
	int r;

	suspended -= MIN(suspended, clock_now());
	/* The process's own file would add up all of its threads, for each of them. */
	snprintf(name, sizeof(name), "task/%d/stat", tid);
	r = read_file_at(AT_FDCWD, proc_path(tid, name).text, SMALL_FILE_MAX, &text, NULL);
	if (r < 0)
		return r;
	open = strchr(text, '(');
	close = strrchr(text, ')');
	if (!open || !close || close < open ||
	    sscanf(close + 1,
		   " %c %d %*s %*s %*s %*s %u %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s "
		   "%" SCNu64,
		   &stat->state, &stat->parent, &flags, &ticks) != 4)
		return -ESRCH;
	snprintf(stat->name, sizeof(stat->name), "%.*s", (int)(close - open - 1), open + 1);
	stat->kernel_thread = flags & PF_KTHREAD;
	since_boot = ticks * (NS_PER_SEC / sysconf(_SC_CLK_TCK)) - clock_offsets.boottime_ns;
	stat->start_ns = MAX((int64_t)(since_boot - suspended), 0);
	return 0;
}

static void list_numbered(const char *path, pid_list *pids)
{
	CLEANUP(closedirp) DIR *dir = opendir(path);
	const struct dirent *entry;

	while (dir && (entry = readdir(dir))) {
		pid_t pid = strtol(entry->d_name, NULL, 10);

		if (pid > 0)
			vec_push(pids, pid);
	}
}

void proc_list_processes(pid_list *pids)
{
	list_numbered("/proc", pids);
}

void proc_list_threads(pid_t pid, pid_list *tids)
{
	list_numbered(proc_path(pid, "task").text, tids);
}

pid_t proc_live_thread(pid_t pid)
{
	AUTO_VEC pid_list tids = { 0 };
	struct proc_stat stat;

	if (proc_read_stat(pid, &stat) < 0)
		return 0;
	if (!proc_is_dead(&stat))
		return pid;
	proc_list_threads(pid, &tids);
	vec_foreach(tid, &tids)
		if (proc_read_stat(*tid, &stat) == 0 && !proc_is_dead(&stat))
			return *tid;
	return 0;
}

bool proc_is_running(pid_t pid)
{
	const size_t most = 256;
	AUTO_VEC pid_list tids = { 0 };
	struct proc_stat stat;

	proc_list_threads(pid, &tids);
	for (size_t i = 0; i < MIN(tids.count, most); i++)
		if (proc_read_stat(tids.items[i], &stat) == 0 && stat.state == 'R')
			return true;
	return false;
}

char *proc_cgroup(pid_t pid)
{
	AUTO_FREE char *text = NULL;
	char *rest, *line;

	if (read_file_at(AT_FDCWD, proc_path(pid, "cgroup").text, SMALL_FILE_MAX, &text, NULL) < 0)
		return NULL;
	for (rest = text; (line = strsep(&rest, "\n"));)
		if (text_after(line, "0::"))
			return xstrdup(text_after(line, "0::"));
	return NULL;
}

bool map_is_anonymous(const struct map_report *map)
{
	return !map->inode || map->path[0] != '/' || text_after(map->path, "/dev/zero") ||
	       text_after(map->path, "/anon_hugepage") || text_after(map->path, "/SYSV");
}

static int visit_maps(pid_t tid, bool with_data,
		      void (*visit)(void *context, const struct map_report *map), void *context)
{
	CLEANUP(fclosep) FILE *file = fopen(proc_path(tid, "maps").text, "re");
	AUTO_FREE char *line = NULL;
	size_t capacity = 0;

	if (!file)
		return negative_errno(errno);
	while (getline(&line, &capacity, file) > 0) {
		unsigned int major, minor;
		struct map_report map;
		char access[5];
		int path_at = 0;

		line[strcspn(line, "\n")] = '\0';
		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
			   &map.start, &map.end, access, &map.offset, &major, &minor, &map.inode,
			   &path_at) < 7 ||
		    (!with_data && !strchr(access, 'x')))
			continue;
		map.is_data = !strchr(access, 'x');
		map.device = makedev(major, minor);
		map.path = line + path_at;
		visit(context, &map);
	}
	return 0;
}

int proc_visit_maps(pid_t tid, void (*visit)(void *context, const struct map_report *map),
		    void *context)
{
	return visit_maps(tid, false, visit, context);
}

int proc_visit_all_maps(pid_t tid, void (*visit)(void *context, const struct map_report *map),
			void *context)
{
	return visit_maps(tid, true, visit, context);
}
