#include "daemon/captures/access.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/procfs.h"
#include "base/text.h"
#include "base/units.h"
#include "capture/protocol.h"
#include "modes/mode.h"
#include "target/target_map.h"

#include <fcntl.h>
#include <sys/stat.h>

#define YAMA_ADMIN_ONLY 2
/* A smaller one would often lack the room for a shipped stack. */
#define FITTED_RING_MIN (256 << 10)

static uint64_t ring_size(const struct capture_options *options)
{
	uint64_t size = options->ring_size;

	foreach_mode_in(mode, options->modes)
		if (!options->ring_size && mode_ops(mode))
			size = MAX(size, mode_ops(mode)->needs(options).ring_size);
	return size;
}

static uint64_t queue_size(const struct capture_options *options)
{
	return options->flush.buffer_size * options->flush.buffer_max;
}

uint64_t access_memory_needed(const struct capture_options *options, unsigned int cpus)
{
	return ring_size(options) * cpus + queue_size(options);
}

bool access_fit_rings(struct capture_options *options, unsigned int cpus,
		      const struct user_usage *usage, const struct user_limits *limits)
{
	uint64_t usual = ring_size(options), rest = usage->memory + queue_size(options);

	if (options->ring_size || usual * cpus + rest <= limits->memory)
		return false;
	for (uint64_t size = usual / 2; size >= FITTED_RING_MIN; size /= 2)
		if (size * cpus + rest <= limits->memory) {
			options->ring_size = size;
			return true;
		}
	return false;
}

int access_check_limits(const struct capture_options *options, unsigned int cpus,
			const struct user_usage *usage, const struct user_limits *limits,
			struct error *error)
{
	uint64_t memory = usage->memory + access_memory_needed(options, cpus);

	if (usage->captures >= limits->captures)
		return error_set(error, EDQUOT,
				 "a user may run %u captures at once; stop one, or have root raise "
				 "max-captures",
				 limits->captures);
	if (options->sample_period_ns && options->frequency > limits->frequency)
		return error_set(
			error, EDQUOT,
			"a user may sample at up to %u Hz; lower --frequency, or have root "
			"raise max-frequency",
			limits->frequency);
	if (options->grace_period_ns > ACCESS_MAX_GRACE_NS)
		return error_set(
			error, EDQUOT,
			"a user's --grace-period may be up to %s; lower it, or run as root",
			duration_text(ACCESS_MAX_GRACE_NS).text);
	if (memory > limits->memory)
		return error_set(error, EDQUOT,
				 "your captures would take %s of memory, and a user may have %s; "
				 "lower --ring-size or --buffer-max, or have root raise max-memory",
				 size_text(memory).text, size_text(limits->memory).text);
	return 0;
}

static bool ptrace_is_for_root(void)
{
	AUTO_FREE char *scope = NULL;

	return read_file_at(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", 16, &scope, NULL) ==
		       0 &&
	       scope[0] - '0' >= YAMA_ADMIN_ONLY;
}

/* Whether the real, effective and saved ids on a line of /proc/PID/status are all `id`. */
static bool ids_are(const char *status, const char *label, unsigned id)
{
	AUTO_FREE char *line = xasprintf("\n%s:\t%u\t%u\t%u\t", label, id, id, id);

	return strstr(status, line);
}

/* The kernel allows this only after its own ptrace check: dumpable, capabilities and any LSM. */
static int read_program_link(void *thread)
{
	char first;

	return readlink(proc_path(*(pid_t *)thread, "exe").text, &first, 1) < 0 ? -EACCES : 0;
}

/*
 * The ids are compared here too, since the kernel's check still sees our own effective uid, and so
 * lets us into our own threads and into every user namespace that root has made.
 */
static const char *why_not_ptrace(const struct credentials *user, pid_t pid)
{
	AUTO_FREE char *status = NULL;
	pid_t thread = proc_live_thread(pid);

	if (read_file_at(AT_FDCWD, proc_path(thread, "status").text, 1 << 20, &status, NULL) < 0)
		return "it cannot be looked at";
	if (!ids_are(status, "Uid", user->uid))
		return "it runs as another user";
	if (!ids_are(status, "Gid", user->gid))
		return "it runs as another group";
	if (credentials_run(user, read_program_link, &thread) < 0)
		return "it has privileges, or has asked not to be looked into";
	return NULL;
}

static int check_process(const struct peer *peer, const struct target_pid *process,
			 struct error *error)
{
	const char *why = why_not_ptrace(&peer->credentials, process->pid);

	/* If it is still alive now, then its pid was nobody else's while we looked. */
	if (target_pid_exited(process))
		return error_set(error, ESRCH, "cannot trace pid %d: it has ended", process->pid);
	if (why)
		return error_set(error, EACCES, "cannot trace pid %d: %s; run as root",
				 process->pid, why);
	return 0;
}

/* Its members are judged one by one as they come; this refuses what could only be empty. */
static int check_cgroup(const struct peer *peer, const char *name, int fd, struct error *error)
{
	struct statx folder;

	/* Without syncing, since the descriptor could be of a file system that never answers. */
	if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_UID, &folder) < 0 ||
	    folder.stx_uid != peer->credentials.uid)
		return error_set(error, EACCES,
				 "cannot trace %s: its cgroup is not yours; name your processes "
				 "with --pid, or run as root",
				 name);
	return 0;
}

int access_check_target(const struct peer *peer, const struct capture_options *options,
			const struct capture_handles *handles, struct error *error)
{
	if (options->target == TARGET_ALL)
		return error_set(error, EACCES,
				 "--all is for root; name your own processes with --pid");
	if (ptrace_is_for_root())
		return error_set(
			error, EACCES,
			"kernel.yama.ptrace_scope lets only root look into processes; run as root");
	if (options->target_name)
		return check_cgroup(peer, options->target_name, handles->cgroup_fd, error);
	vec_foreach(process, &handles->pids) {
		int r = check_process(peer, process, error);

		if (r < 0)
			return r;
	}
	return 0;
}

static int measure_folder(int fd, uint64_t *bytes)
{
	int copy = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	CLEANUP(closedirp) DIR *folder = copy < 0 ? NULL : fdopendir(copy);
	struct dirent *entry;
	struct statx file;
	int count = 0;

	if (!folder)
		return negative_errno(errno);
	while ((entry = readdir(folder))) {
		if (streq(entry->d_name, ".") || streq(entry->d_name, ".."))
			continue;
		if (++count > ACCESS_MAX_FILES)
			return -EDQUOT;
		if (statx(fd, entry->d_name, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC,
			  STATX_TYPE | STATX_SIZE, &file) == 0 &&
		    S_ISREG(file.stx_mode) && __builtin_add_overflow(*bytes, file.stx_size, bytes))
			return -EDQUOT;
	}
	return 0;
}

int access_open_user_folder(const struct peer *peer, int state_dir, uint64_t *disk_left,
			    struct error *error)
{
	const struct credentials *user = &peer->credentials;
	AUTO_CLOSE int fd = -1;
	uint64_t used = 0;
	char name[32];
	int r;

	snprintf(name, sizeof(name), USER_FOLDER_FORMAT, user->uid);
	mkdirat(state_dir, name, 0700);
	fd = openat(state_dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	r = fd < 0 || fchown(fd, user->uid, user->gid) < 0 ? negative_errno(errno)
							   : measure_folder(fd, &used);
	if (r == -EDQUOT || (r == 0 && used >= *disk_left))
		return error_set(error, EDQUOT,
				 "%s in the state folder is full (a user may have %s in %d files); "
				 "remove old traces, or have root raise max-disk",
				 name, size_text(*disk_left).text, ACCESS_MAX_FILES);
	if (r < 0)
		return error_set(error, r,
				 "cannot use %s in the state folder: %m; name a file with -o",
				 name);
	*disk_left -= used;
	return take_fd(&fd);
}
