/*
 * Keeps one capture's return probes out of another's targets. The kernel replaces the return
 * address in every process that meets a breakpoint for which anybody wants a return probe. So
 * return probes that only some processes survive need a file to themselves, on the whole host.
 * Captures agree on that through advisory locks, which go when their holder dies.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A zeroed one holds no lock. */
struct uretprobe_lock {
	bool joined, alone;
	int public_fd, private_fd; /* the second is negative where tracefs cannot be had */
	off_t place;
	uint64_t give_up_ns;
};

/* Before the first probe goes into the file. Does nothing the second time. */
void uretprobe_lock_join(struct uretprobe_lock *lock, int file_fd);

/* Then: -EAGAIN while another capture is alone in the file, and -EBUSY if that lasts too long. */
int uretprobe_lock_check(struct uretprobe_lock *lock, const char *path, struct error *error);

/* Whether this capture may, from now on, use return probes that need the file to themselves. */
bool uretprobe_lock_try_alone(struct uretprobe_lock *lock);

/* Whether another capture is waiting. The one that is alone asks often, and then gives way. */
bool uretprobe_lock_is_contested(const struct uretprobe_lock *lock);

/* Once those return probes are gone. */
void uretprobe_lock_give_way(struct uretprobe_lock *lock);

/* Once all probes are gone. */
void uretprobe_lock_leave(struct uretprobe_lock *lock);
