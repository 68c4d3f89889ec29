#include "probes/work_clock.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"

#include <fcntl.h>

#define MOST_TO_MAKE_UP_NS (90 * NS_PER_MS)

uint64_t cpu_time_of(pid_t pid)
{
	struct timespec time;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
		return 0;
	return timespec_ns(time);
}

/* How long its first thread has waited for a CPU; 0 if the kernel does not say. */
static uint64_t queued_time_of(pid_t pid)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/schedstat", pid);
	AUTO_FREE char *text = NULL;

	if (read_file_at(AT_FDCWD, path, 256, &text, NULL) < 0)
		return 0;
	return strtoull(text + strcspn(text, " "), NULL, 10);
}

/* Notes a process's counter in `now`, and returns its rise since `before`, or 0 if it is new. */
static uint64_t rise(const struct idmap *before, struct idmap *now, uint64_t serial, uint64_t value)
{
	uint64_t earlier = idmap_get(before, serial);

	idmap_set(now, serial, MAX(value, 1));
	return earlier && value > earlier ? value - earlier : 0;
}

uint64_t work_clock_advance(struct work_clock *clock, const process_list *processes,
			    uint64_t period_ns)
{
	struct work_clock next = { 0 };
	uint64_t queued = 0;
	int64_t idle;

	vec_foreach(each, processes) {
		const struct process *process = *each;
		uint64_t ran, waited;

		ran = rise(&clock->cpu_ns, &next.cpu_ns, process->serial,
			   cpu_time_of(process->pid));
		/* One that has not run has not been waiting either, and is spared the look into
		 * /proc. */
		waited = ran ? 0 : idmap_get(&clock->queued_ns, process->serial);
		waited = rise(&clock->queued_ns, &next.queued_ns, process->serial,
			      waited ?: queued_time_of(process->pid));
		next.busy += ran > 0;
		next.running_ns += ran;
		queued = MAX(queued, waited);
	}
	/* Both counters move in steps, so over a short period either may seem the greater. */
	idle = clock->idle_ns + (int64_t)period_ns - (int64_t)(queued + next.running_ns);
	next.idle_ns = MAX(MIN(idle, 0), -(int64_t)MOST_TO_MAKE_UP_NS);
	work_clock_clear(clock);
	*clock = next;
	return next.running_ns + MAX(idle, 0);
}

void work_clock_clear(struct work_clock *clock)
{
	idmap_clear(&clock->cpu_ns);
	idmap_clear(&clock->queued_ns);
}
