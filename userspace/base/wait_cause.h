/* What ends a thread's time off the CPU. The kernel's side and the trace use the same numbers. */
#pragma once

/* Stored in files: append only. */
enum wait_cause {
	WAIT_UNKNOWN,
	WAIT_PREEMPTED, /* it never blocked */

	/* Another thread woke it. */
	WAIT_FUTEX,
	WAIT_PIPE,
	WAIT_SOCKET,
	WAIT_SIGNAL,
	WAIT_EXIT,   /* by ending */
	WAIT_THREAD, /* in any other way */

	/* An interrupt did. */
	WAIT_TIMER,
	WAIT_DISK,
	WAIT_NETWORK,
	WAIT_INTERRUPT,

	WAIT_BORN,    /* a new thread's wait for its first CPU; the waker made it */
	WAIT_DIED,    /* no wait, but the end of a thread's last run */
	WAIT_GOES_ON, /* it had not ended when the file did */
	WAIT_CAUSE_COUNT,
};

enum wait_flags {
	WAIT_IN_POLL = 1 << 0,	    /* for any of several descriptors */
	WAIT_SHARED_FUTEX = 1 << 1, /* other processes can use it */
};

#define wait_ended_by_thread(cause) ((cause) >= WAIT_FUTEX && (cause) <= WAIT_THREAD)
