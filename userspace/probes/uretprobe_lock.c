#include "probes/uretprobe_lock.h"

#include "base/clock.h"
#include "probes/uprobe_event.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * Each lock is taken on two files. Every capture can open the public one, whatever its sandbox, but
 * so can any user. So only a capture that has the private one, in tracefs, may be alone, and it
 * waits for no lock but there. A lock on the public one can cost it speed, and nothing else.
 *
 * The probed file itself would not do: each overlay mount gives it another inode to lock. Its size
 * says which bytes stand for it, so files which happen to share a size cost each other speed too.
 */
#define PUBLIC_FILE "/sys/kernel/btf/vmlinux"
/* The bytes before it are uprobe_event.c's. */
#define FIRST_PLACE (INT64_C(1) << 32)
#define PATIENCE_NS (10 * NS_PER_SEC)
#define POLL_US 2000

enum claim_byte {
	BYTE_JOINED,
	BYTE_ALONE,
	BYTE_COUNT,
};

static struct flock byte_lock(const struct claim *claim, enum claim_byte byte, short type)
{
	return (struct flock){ .l_type = type, .l_start = claim->place + byte, .l_len = 1 };
}

static bool set_lock(const struct claim *claim, enum claim_byte byte, short type)
{
	struct flock lock = byte_lock(claim, byte, type);

	return fcntl(claim->public_fd, F_OFD_SETLK, &lock) == 0 &&
	       (claim->private_fd < 0 || fcntl(claim->private_fd, F_OFD_SETLK, &lock) == 0);
}

static bool held_by_others(const struct claim *claim, int fd, enum claim_byte byte)
{
	struct flock lock = byte_lock(claim, byte, F_WRLCK);

	return claim->joined && fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 &&
	       lock.l_type != F_UNLCK;
}

void claim_join(struct claim *claim, int file_fd)
{
	struct stat status;

	if (claim->joined || fstat(file_fd, &status) < 0)
		return;
	claim->public_fd = open(PUBLIC_FILE, O_RDONLY | O_CLOEXEC);
	if (claim->public_fd < 0)
		return;
	claim->private_fd = tracefs_open_to_lock();
	claim->joined = true;
	claim->place = FIRST_PLACE + (status.st_size & UINT32_MAX) * BYTE_COUNT;
	if (!set_lock(claim, BYTE_JOINED, F_RDLCK))
		claim_leave(claim);
}

bool claim_wait(const struct claim *claim)
{
	uint64_t deadline = clock_now() + PATIENCE_NS;
	int fd = claim->private_fd >= 0 ? claim->private_fd : claim->public_fd;

	while (held_by_others(claim, fd, BYTE_ALONE)) {
		if (clock_now() > deadline)
			return false;
		usleep(POLL_US);
	}
	return true;
}

/* Each side sets its byte before it looks at the other's, so they cannot both miss the other. */
bool claim_try_alone(struct claim *claim)
{
	claim->alone =
		claim->joined && claim->private_fd >= 0 && set_lock(claim, BYTE_ALONE, F_RDLCK);
	if (claim_is_contested(claim))
		claim_give_way(claim);
	return claim->alone;
}

bool claim_is_contested(const struct claim *claim)
{
	return claim->alone && (held_by_others(claim, claim->public_fd, BYTE_JOINED) ||
				held_by_others(claim, claim->private_fd, BYTE_JOINED));
}

void claim_give_way(struct claim *claim)
{
	if (claim->alone)
		set_lock(claim, BYTE_ALONE, F_UNLCK);
	claim->alone = false;
}

void claim_leave(struct claim *claim)
{
	if (claim->joined) {
		closep(&claim->public_fd);
		closep(&claim->private_fd);
	}
	*claim = (struct claim){ 0 };
}
