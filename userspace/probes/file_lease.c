#include "probes/file_lease.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/procfs.h"
#include "binary/code/checksum.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <sys/vfs.h>

#define RETRY_US 500

static int read_stat(int fd, struct statx *stat)
{
	return statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_SIZE | STATX_MTIME, stat);
}

/* These answer as if somebody wrote, unless their server has delegated the file to this host. */
static bool leases_need_a_server(int fd)
{
	struct statfs system;

	return fstatfs(fd, &system) == 0 &&
	       (system.f_type == NFS_SUPER_MAGIC || system.f_type == CIFS_SUPER_MAGIC ||
		system.f_type == SMB2_SUPER_MAGIC);
}

static int set_lease(int fd, uint64_t patience_ns)
{
	uint64_t deadline_ns = clock_now() + patience_ns;

	/* A writer makes the kernel send a signal, by default a fatal one. This one is ignored. */
	if (fcntl(fd, F_SETSIG, SIGURG) < 0)
		return -errno;
	while (fcntl(fd, F_SETLEASE, F_RDLCK) < 0) {
		int failure = -errno;

		if (failure == -EAGAIN && leases_need_a_server(fd))
			return -EOPNOTSUPP;
		if (failure != -EAGAIN || clock_now() >= deadline_ns)
			return failure;
		usleep(RETRY_US);
	}
	return 0;
}

int file_lease_take(struct file_lease *lease, int path_fd, const struct code *code,
		    uint32_t checksum, uint64_t patience_ns)
{
	int result;

	*lease =
		(struct file_lease){ .fd = open(proc_fd_link(path_fd).text, O_RDONLY | O_CLOEXEC) };
	if (lease->fd < 0)
		return -errno;
	lease->refusal = set_lease(lease->fd, patience_ns);
	if (lease->refusal == -EAGAIN)
		result = -EAGAIN;
	else if (read_stat(lease->fd, &lease->stat) < 0)
		result = -errno;
	else
		result = code_checksum_in_file(code, lease->fd) == checksum ? 0 : -ESTALE;
	if (result < 0)
		file_lease_drop(lease);
	return result;
}

bool file_lease_is_broken(const struct file_lease *lease)
{
	struct statx now;

	if (!lease->refusal && fcntl(lease->fd, F_GETLEASE) != F_RDLCK)
		return true;
	/* A write to a layer of an overlay, or on another host, goes past the lease. */
	return read_stat(lease->fd, &now) == 0 &&
	       (now.stx_size != lease->stat.stx_size ||
		now.stx_mtime.tv_sec != lease->stat.stx_mtime.tv_sec ||
		now.stx_mtime.tv_nsec != lease->stat.stx_mtime.tv_nsec);
}

void file_lease_drop(struct file_lease *lease)
{
	/* Closing would not do while a child of ours has a copy of the descriptor. */
	if (lease->fd >= 0)
		fcntl(lease->fd, F_SETLEASE, F_UNLCK);
	closep(&lease->fd);
}
