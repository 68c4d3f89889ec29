/*
 * Keeps one capture's return probes out of another's targets. The kernel replaces the return
 * address in every process that meets a breakpoint for which anybody wants a return probe. So
 * return probes that only some processes survive need a file to themselves, on the whole host.
 * Captures agree on that through advisory locks, which go when their holder dies.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* A zeroed one holds no lock. */
struct uretprobe_lock {
	bool joined, alone;
	int public_fd, private_fd; /* the second is negative where tracefs cannot be had */
	off_t place;
};

/* Before the first probe goes into the file. Does nothing the second time. */
void uretprobe_lock_join(struct uretprobe_lock *lock, int file_fd);

/* Then waits until no other capture is alone in the file. False if one has not given way. */
bool uretprobe_lock_wait(const struct uretprobe_lock *lock);

/* Whether this capture may, from now on, use return probes that need the file to themselves. */
bool uretprobe_lock_try_alone(struct uretprobe_lock *lock);

/* Whether another capture is waiting. The one that is alone asks often, and then gives way. */
bool uretprobe_lock_is_contested(const struct uretprobe_lock *lock);

/* Once those return probes are gone. */
void uretprobe_lock_give_way(struct uretprobe_lock *lock);

/* Once all probes are gone. */
void uretprobe_lock_leave(struct uretprobe_lock *lock);
