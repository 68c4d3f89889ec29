/* What the names of well-known functions, of libraries and of the kernel, say that a thread does.
 */
#pragma once

#include <stdint.h>

enum function_role {
	ROLE_LOCKS = 1 << 0, /* unlike a wait for a condition, where the thread is idle */
	ROLE_SPINS = 1 << 1,
	ROLE_SCHEDULES = 1 << 2, /* it is a runtime's scheduler, between tasks */
	ROLE_SYNCS = 1 << 3,	 /* with the disk */
	ROLE_SLEEPS = 1 << 4,
	ROLE_POLLS = 1 << 5,
	ROLE_USES_SOCKET = 1 << 6,
	ROLE_USES_PIPE = 1 << 7,
	ROLE_AWAITS_CHILD = 1 << 8,
	ROLE_AWAITS_THREAD = 1 << 9,
	ROLE_WAITS_ON_CONDITION = 1 << 10,
	ROLE_PARKS = 1 << 11,	   /* on a futex of the thread's own, whatever it waits for */
	ROLE_DISPATCHES = 1 << 12, /* it is an event loop that runs tasks in turn */
	ROLE_NEEDS_GIL = 1 << 13,
	ROLE_TAKES_PYTHON_LOCK = 1 << 14,
	ROLE_COUNT = 15,
};

uint32_t function_roles(const char *name);
