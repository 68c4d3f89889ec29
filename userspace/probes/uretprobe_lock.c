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

enum uretprobe_lock_byte {
	BYTE_JOINED,
	BYTE_ALONE,
	BYTE_COUNT,
};

static struct flock byte_lock(const struct uretprobe_lock *lock, enum uretprobe_lock_byte byte,
			      short type)
{
	return (struct flock){ .l_type = type, .l_start = lock->place + byte, .l_len = 1 };
}

static bool set_lock(const struct uretprobe_lock *lock, enum uretprobe_lock_byte byte, short type)
{
	struct flock range = byte_lock(lock, byte, type);

	return fcntl(lock->public_fd, F_OFD_SETLK, &range) == 0 &&
	       (lock->private_fd < 0 || fcntl(lock->private_fd, F_OFD_SETLK, &range) == 0);
}

static bool held_by_others(const struct uretprobe_lock *lock, int fd, enum uretprobe_lock_byte byte)
{
	struct flock range = byte_lock(lock, byte, F_WRLCK);

	return lock->joined && fd >= 0 && fcntl(fd, F_OFD_GETLK, &range) == 0 &&
	       range.l_type != F_UNLCK;
}

void uretprobe_lock_join(struct uretprobe_lock *lock, int file_fd)
{
	struct stat status;

	if (lock->joined || fstat(file_fd, &status) < 0)
		return;
	lock->public_fd = open(PUBLIC_FILE, O_RDONLY | O_CLOEXEC);
	if (lock->public_fd < 0)
		return;
	lock->private_fd = tracefs_open_to_lock();
	lock->joined = true;
	lock->place = FIRST_PLACE + (status.st_size & UINT32_MAX) * BYTE_COUNT;
	if (!set_lock(lock, BYTE_JOINED, F_RDLCK))
		uretprobe_lock_leave(lock);
}

int uretprobe_lock_check(struct uretprobe_lock *lock, const char *path, struct error *error)
{
	if (!held_by_others(lock, lock->private_fd >= 0 ? lock->private_fd : lock->public_fd,
			    BYTE_ALONE)) {
		lock->give_up_ns = 0;
		return 0;
	}
	lock->give_up_ns = lock->give_up_ns ?: clock_now() + PATIENCE_NS;
	return error_set(error, clock_now() < lock->give_up_ns ? EAGAIN : EBUSY,
			 "cannot probe %s: another capture has return probes in it and does not "
			 "answer; continue or end that capture, or give it --exits safe",
			 path);
}

/* Each side sets its byte before it looks at the other's, so they cannot both miss the other. */
bool uretprobe_lock_try_alone(struct uretprobe_lock *lock)
{
	lock->alone = lock->joined && lock->private_fd >= 0 && set_lock(lock, BYTE_ALONE, F_RDLCK);
	if (uretprobe_lock_is_contested(lock))
		uretprobe_lock_give_way(lock);
	return lock->alone;
}

bool uretprobe_lock_is_contested(const struct uretprobe_lock *lock)
{
	return lock->alone && (held_by_others(lock, lock->public_fd, BYTE_JOINED) ||
			       held_by_others(lock, lock->private_fd, BYTE_JOINED));
}

void uretprobe_lock_give_way(struct uretprobe_lock *lock)
{
	if (lock->alone)
		set_lock(lock, BYTE_ALONE, F_UNLCK);
	lock->alone = false;
}

void uretprobe_lock_leave(struct uretprobe_lock *lock)
{
	if (lock->joined) {
		closep(&lock->public_fd);
		closep(&lock->private_fd);
	}
	*lock = (struct uretprobe_lock){ 0 };
}
