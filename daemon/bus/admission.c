#include "daemon/bus/admission.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "daemon/bus/descriptors.h"
#include "daemon/captures/access.h"
#include "target/cgroup.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>

#define NAME_STEM_MAX 24

int admission_check_file_name(const char *name, struct error *error)
{
	if (*name && !strchr(name, '/') && !streq(name, ".") && !streq(name, "..") &&
	    strlen(name) <= NAME_MAX)
		return 0;
	return error_set(error, EINVAL, "'%.80s' cannot name a file in the folder that was passed",
			 name);
}

/* In our namespace. 0 if the process is out of our sight; -1 if it is gone. */
static pid_t pid_of_pidfd(int fd)
{
	AUTO_FREE char *path = xasprintf("/proc/self/fdinfo/%d", fd);
	AUTO_FREE char *info = NULL;
	const char *line;

	if (read_file_at(AT_FDCWD, path, 4096, &info, NULL) < 0)
		return 0;
	line = strstr(info, "\nPid:");
	return line ? strtol(line + strlen("\nPid:"), NULL, 10) : 0;
}

static int duplicate(int fd, struct error *error)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	return copy < 0 ? error_set(error, errno, "the daemon cannot keep a descriptor: %m") : copy;
}

static int adopt_process(struct capture_job *job, pid_t named, int pidfd, struct error *error)
{
	pid_t pid;
	int copy;

	if (!descriptor_is_pidfd(pidfd))
		return error_set(error, EINVAL, "what was passed for pid %d is not a pidfd", named);
	pid = pid_of_pidfd(pidfd);
	if (pid < 0)
		return error_set(error, ESRCH, "cannot trace pid %d: it has ended", named);
	if (pid == 0)
		return error_set(
			error, ESRCH,
			"cannot trace pid %d: it is outside the daemon's pid namespace; use "
			"'tracectl record'",
			named);
	copy = duplicate(pidfd, error);
	if (copy >= 0)
		vec_push(&job->handles.pids, (struct target_pid){ pid, copy });
	return MIN(copy, 0);
}

/* Every mount of cgroup v2 has the same device. Asking a stranger's file system could hang us. */
static int adopt_cgroup(struct capture_job *job, int fd, struct error *error)
{
	const int flags = AT_EMPTY_PATH | AT_STATX_DONT_SYNC;
	AUTO_CLOSE int root = cgroup_open_root();
	struct statx ours, passed;

	if (root < 0 || statx(root, "", flags, STATX_TYPE, &ours) < 0)
		return error_set(error, ENOTSUP,
				 "the daemon sees no cgroup v2; mount it, or use --pid");
	if (statx(fd, "", flags, STATX_TYPE, &passed) < 0 || !S_ISDIR(passed.stx_mode) ||
	    passed.stx_dev_major != ours.stx_dev_major ||
	    passed.stx_dev_minor != ours.stx_dev_minor)
		return error_set(error, EINVAL, "what was passed is not the folder of a v2 cgroup");
	job->handles.cgroup_fd = duplicate(fd, error);
	return MIN(job->handles.cgroup_fd, 0);
}

static int adopt_target(struct capture_job *job, const struct start_request *request,
			struct error *error)
{
	const struct capture_options *options = &job->options;
	size_t expected = options->target_name ? 1 : options->pids.count;
	int r = 0;

	if (request->target_count != expected)
		return error_set(error, EINVAL,
				 "the target needs %zu descriptors, and %zu came: pass a pidfd for "
				 "each pid, or the cgroup's folder",
				 expected, request->target_count);
	if (options->target_name)
		return adopt_cgroup(job, request->targets[0], error);
	for (size_t i = 0; r >= 0 && i < options->pids.count; i++)
		r = adopt_process(job, options->pids.items[i], request->targets[i], error);
	return r;
}

static int check_capacity(const struct manager *manager, struct capture_job *job,
			  struct error *error)
{
	struct user_usage usage = { 0 };
	unsigned int cpus = get_nprocs_conf();
	struct error note;
	size_t live = 0;

	vec_foreach(other, &manager->jobs) {
		if (!job_is_live(*other))
			continue;
		live++;
		if (same_owner(&(*other)->owner, &job->owner)) {
			usage.captures++;
			usage.memory += access_memory_needed(&(*other)->options, cpus);
		}
	}
	if (manager->leaving)
		return error_set(error, ESHUTDOWN,
				 "the daemon is stopping; try again when it is back");
	if (live >= MANAGER_MAX_LIVE)
		return error_set(error, EDQUOT, "%d captures are running, the most; stop one",
				 MANAGER_MAX_LIVE);
	if (job->owner.privileged)
		return 0;
	if (access_fit_rings(&job->options, cpus, &usage, &manager->config.users)) {
		error_format(
			&note,
			"its rings have %s a CPU, less than usual, to fit max-memory; if events "
			"are lost, have root raise that",
			size_text(job->options.ring_size).text);
		job_keep_warning(job, note.text);
	}
	return access_check_limits(&job->options, cpus, &usage, &manager->config.users, error);
}

static int open_folder(struct manager *manager, struct capture_job *job, int passed,
		       uint64_t *disk_left, struct error *error)
{
	AUTO_FREE char *path = NULL;
	int fd, r;

	if (!job->options.output != (passed < 0))
		return error_set(error, EINVAL,
				 "the output option goes with a descriptor of its folder");
	r = passed < 0 ? manager_check_state(manager, error) : 0;
	if (r < 0)
		return r;
	if (passed < 0 && !job->owner.privileged)
		fd = access_open_user_folder(&job->owner, manager->state.fd, disk_left, error);
	else
		fd = duplicate(passed < 0 ? manager->state.fd : passed, error);
	if (fd < 0)
		return fd;
	job->handles.output_dir = fd;
	path = proc_path_of_fd(fd);
	job->handles.output_dir_path = xstrdup(*path ? path : "?");
	return 0;
}

/* After the program or the cgroup: "sqlite3-812", "nginx-service". */
static char *name_stem(const struct capture_job *job)
{
	const char *target = job->options.target_name;
	AUTO_FREE char *command = NULL;
	char stem[NAME_STEM_MAX + 1] = "";
	size_t length = 0;

	if (job->handles.pids.count) {
		pid_t first = job->handles.pids.items[0].pid;

		read_file_at(AT_FDCWD, proc_path(first, "comm").text, 256, &command, NULL);
	}
	for (const char *at = command ?: path_base(target ?: "all"); *at && length < NAME_STEM_MAX;
	     at++)
		if (isalnum((uint8_t)*at))
			stem[length++] = *at;
		else if (length && at[1] && stem[length - 1] != '-')
			stem[length++] = '-';
	if (job->options.pids.count)
		return xasprintf("%s-%d", length ? stem : "pid", job->options.pids.items[0]);
	return xstrdup(length ? stem : "capture");
}

static bool name_is_free(const struct manager *manager, const struct capture_job *job,
			 const char *name)
{
	AUTO_FREE char *file = xasprintf("%s.trace", name);

	if (jobs_find_own(&manager->jobs, &job->owner, name))
		return false;
	return job->options.output ||
	       faccessat(job->handles.output_dir, file, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
}

static void invent_name(const struct manager *manager, struct capture_job *job)
{
	AUTO_FREE char *stem = name_stem(job);
	char name[CAPTURE_NAME_MAX + 1];

	snprintf(name, sizeof(name), "%s", stem);
	for (unsigned serial = 2; !name_is_free(manager, job, name); serial++)
		snprintf(name, sizeof(name), "%s-%u", stem, serial);
	job_set_name(job, name);
}

static int take_name(const struct manager *manager, struct capture_job *job, const char *name,
		     struct error *error)
{
	const struct capture_job *other = jobs_find_own(&manager->jobs, &job->owner, name);
	int r = capture_name_check(name, error);

	if (r < 0)
		return r;
	if (other && job_is_live(other))
		return error_set(error, EEXIST,
				 "a capture named %s is running; stop it, or choose another --name",
				 name);
	job_set_name(job, name);
	return 0;
}

static int name_output(const struct manager *manager, struct capture_job *job, struct error *error)
{
	const char *output = job->options.output;
	AUTO_FREE char *path = NULL;

	job->handles.output_name =
		output ? xstrdup(path_base(output)) : xasprintf("%s.trace", job->name);
	path = handles_path(&job->handles, job->handles.output_name);
	vec_foreach(other, &manager->jobs)
		if (job_is_live(*other) && access_may_see(&job->owner, &(*other)->owner) &&
		    streq((*other)->output, path))
			return error_set(
				error, EEXIST,
				"the capture %s is writing %s; choose another file with -o",
				(*other)->name, path);
	return admission_check_file_name(job->handles.output_name, error);
}

/*
 * A user's captures share one allowance in the user's folder, which has just been measured, and
 * another for everywhere else.
 */
static void limit_disk(const struct manager *manager, struct capture_job *job, int64_t left)
{
	const struct capture_job *sibling = NULL;

	vec_foreach(other, &manager->jobs) {
		struct capture_status status;

		if (!(*other)->disk || !same_owner(&(*other)->owner, &job->owner) ||
		    !(*other)->options.output != !job->options.output)
			continue;
		sibling = *other;
		job_get_status(*other, &status);
		if (job->options.output)
			left -= (int64_t)status.bytes;
	}
	job_limit_disk(job, sibling, left);
}

int admission_start(struct manager *manager, const struct start_request *request,
		    struct job_waiter started, struct error *error)
{
	const struct peer *peer = request->peer;
	uint64_t disk_left = manager->config.users.disk;
	CLEANUP(job_freep) struct capture_job *job = NULL;
	int r = job_new(manager->loop, &manager->hooks, peer, request->settings, &job, error);

	if (r == 0)
		r = adopt_target(job, request, error);
	if (r == 0 && !peer->privileged)
		r = access_check_target(peer, &job->options, &job->handles, error);
	if (r == 0)
		r = check_capacity(manager, job, error);
	if (r == 0 && *request->name)
		r = take_name(manager, job, request->name, error);
	if (r == 0)
		r = open_folder(manager, job, request->folder, &disk_left, error);
	if (r < 0)
		return r;
	if (!job->name)
		invent_name(manager, job);
	r = name_output(manager, job, error);
	if (r == 0 && !peer->privileged)
		limit_disk(manager, job, disk_left);
	if (r == 0)
		r = job_run(job, started, error);
	if (r == 0)
		manager_add(manager, TAKE(job));
	return r;
}
