#include "objects/stall_guard.h"

#include "base/clock.h"
#include "base/procfs.h"
#include "base/thread.h"

#include <errno.h>

#define CHECK_NS (STALL_SECONDS * NS_PER_SEC / 2)

/* By the wall clock, since the sanitizers know no other kind of timed join or lock. */
static struct timespec deadline_in(uint64_t ns)
{
	return clock_timespec(clock_read(CLOCK_REALTIME) + ns);
}

/* The kernel's id of a thread's clock is its inverted tid, above three bits of flags. */
static bool is_runnable(clockid_t thread_clock)
{
	struct proc_stat stat;

	return proc_read_stat(~(thread_clock >> 3), &stat) == 0 && stat.state == 'R';
}

/* A large file is slow too, but keeps the thread busy; so is a machine that has no CPU to spare. */
int run_unless_stalled(void *(*run)(void *context), void *context)
{
	pthread_t thread;
	uint64_t worked = 0;
	int r = thread_start(&thread, "tracectl-read", run, context);

	while (r == 0) {
		struct timespec deadline = deadline_in(CHECK_NS), used;
		uint64_t before = worked;
		clockid_t clock;

		if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
			break;
		if (pthread_getcpuclockid(thread, &clock) != 0 || clock_gettime(clock, &used) < 0)
			continue;
		worked = timespec_ns(used);
		if (worked == before && !is_runnable(clock)) {
			pthread_detach(thread);
			r = -ETIMEDOUT;
		}
	}
	return r;
}

/* Waking up now and then counts as progress. */
bool lock_without_stalling(pthread_mutex_t *lock, const _Atomic bool *give_up)
{
	while (!*give_up) {
		struct timespec deadline = deadline_in(CHECK_NS / 8);

		if (pthread_mutex_timedlock(lock, &deadline) == 0)
			return true;
	}
	return false;
}
