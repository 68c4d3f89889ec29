/* Whole reads and writes, and wake-up descriptors. Failures are negative errno values. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

int write_all(int fd, const void *data, size_t size);

/* Short only at the end of the file. */
ssize_t pread_all(int fd, void *data, size_t size, off_t offset);

/*
 * The rest of a file, NUL-terminated, for the caller to free; -EFBIG past `limit`. `size` may be
 * NULL.
 */
int read_fd(int fd, size_t limit, char **data, size_t *size);
int read_file_at(int dir_fd, const char *path, size_t limit, char **data, size_t *size);

/* What any user may still write to the file system of `fd`; UINT64_MAX if it does not tell. */
uint64_t disk_free_bytes(int fd);

/* An eventfd that is readable from wakeup_signal() until wakeup_clear(). */
int wakeup_new(void);
void wakeup_signal(int fd);
void wakeup_clear(int fd);

/* Until it is signalled, and then clears it, or until clock_now() reaches the deadline. */
void wakeup_wait(int fd, uint64_t deadline_ns);
