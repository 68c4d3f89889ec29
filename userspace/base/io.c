#include "base/io.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/vec.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/statvfs.h>

int write_all(int fd, const void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t n = TEMP_FAILURE_RETRY(write(fd, (const char *)data + done, size - done));

		if (n < 0)
			return negative_errno(errno);
		done += n;
	}
	return 0;
}

ssize_t pread_all(int fd, void *data, size_t size, off_t offset)
{
	size_t done = 0;

	while (done < size) {
		ssize_t n = TEMP_FAILURE_RETRY(
			pread(fd, (char *)data + done, size - done, offset + done));

		if (n < 0)
			return negative_errno(errno);
		if (n == 0)
			break;
		done += n;
	}
	return done;
}

int read_fd(int fd, size_t limit, char **data, size_t *size)
{
	AUTO_VEC VEC(char) text = { 0 };
	ssize_t n;

	do {
		vec_reserve(&text, text.count + 4096);
		n = TEMP_FAILURE_RETRY(
			read(fd, text.items + text.count, text.capacity - text.count));
		if (n < 0)
			return negative_errno(errno);
		text.count += n;
		if (text.count > limit)
			return -EFBIG;
	} while (n > 0);
	text.items[text.count] = '\0';
	*data = TAKE(text.items);
	if (size)
		*size = text.count;
	return 0;
}

int read_file_at(int dir_fd, const char *path, size_t limit, char **data, size_t *size)
{
	AUTO_CLOSE int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? negative_errno(errno) : read_fd(fd, limit, data, size);
}

uint64_t disk_free_bytes(int fd)
{
	struct statvfs disk;

	if (fstatvfs(fd, &disk) < 0 || !disk.f_blocks)
		return UINT64_MAX;
	return (uint64_t)disk.f_bavail * disk.f_frsize;
}

int wakeup_new(void)
{
	int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	return fd < 0 ? negative_errno(errno) : fd;
}

void wakeup_signal(int fd)
{
	eventfd_write(fd, 1);
}

void wakeup_clear(int fd)
{
	eventfd_t count;

	eventfd_read(fd, &count);
}

void wakeup_wait(int fd, uint64_t deadline_ns)
{
	struct timespec timeout = clock_time_until(deadline_ns);

	if (ppoll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, &timeout, NULL) > 0)
		wakeup_clear(fd);
}
