#include "modes/sampling/thread_timers.h"

#include "base/cleanup.h"
#include "base/macros.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

/* After this many periods, the half that a timer loses at its end is 1% of its thread's time. */
#define SETTLED_PERIODS 50

/* New threads inherit it, which bridges the moment until the CPUs' timers have taken over. */
static int open_timer(const struct thread_timers *timers, pid_t tid, uint64_t period_ns)
{
	struct perf_event_attr attr = timers->attr;
	AUTO_CLOSE int fd = -1;

	attr.size = sizeof(attr);
	attr.sample_period = period_ns;
	attr.disabled = attr.inherit = 1;
	attr.inherit_thread = !timers->with_children;
	fd = syscall(SYS_perf_event_open, &attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, timers->program) < 0)
		return -errno;
	return take_fd(&fd);
}

bool thread_timers_open(struct thread_timers *timers, const pid_list *pids)
{
	AUTO_VEC pid_list tids = { 0 };

	vec_foreach(pid, pids) {
		proc_list_threads(*pid, &tids);
		if (tids.count > THREAD_TIMERS_MAX)
			return false;
	}
	vec_foreach(tid, &tids) {
		int fd = open_timer(timers, *tid, timers->tick_ns);

		if (fd >= 0)
			vec_push(&timers->threads, { .tid = *tid,
						     .fd = fd,
						     .is_fine = true,
						     .switches = proc_count_switches(*tid) });
		else if (fd != -ESRCH)
			return false;
	}
	return true;
}

void thread_timers_enable(const struct thread_timers *timers)
{
	vec_foreach(timer, &timers->threads)
		ioctl(timer->fd, PERF_EVENT_IOC_ENABLE, 0);
}

/* By a new event: after PERF_EVENT_IOC_PERIOD, the program would still be told the old period. */
static void slow_down(const struct thread_timers *timers, struct thread_timer *timer)
{
	int fd = open_timer(timers, timer->tid, timers->attr.sample_period);

	if (fd < 0)
		return;
	ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	close(timer->fd);
	timer->fd = fd;
	timer->is_fine = false;
	timer->ran_ns = 0;
}

uint64_t thread_timers_review(struct thread_timers *timers)
{
	uint64_t sum = 0;

	vec_foreach(timer, &timers->threads) {
		uint64_t ran_ns, switches;

		if (read(timer->fd, &ran_ns, sizeof(ran_ns)) != sizeof(ran_ns) ||
		    ran_ns == timer->ran_ns)
			continue;
		switches = MAX(proc_count_switches(timer->tid), timer->switches);
		sum += switches - timer->switches;
		timer->switches = switches;
		timer->ran_ns = ran_ns;
		if (timer->is_fine && ran_ns > SETTLED_PERIODS * timers->attr.sample_period)
			slow_down(timers, timer);
	}
	return sum;
}

void thread_timers_close(struct thread_timers *timers)
{
	vec_foreach(timer, &timers->threads)
		close(timer->fd);
	vec_free(&timers->threads);
}
