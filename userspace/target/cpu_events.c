#include "target/cpu_events.h"

#include "base/cleanup.h"
#include "base/clock.h"

#include <bpf/libbpf.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define CHECK_NS NS_PER_SEC

/* An event dies with its CPU, and stays dead when that comes back. Its clock then stands still. */
static bool is_alive(struct cpu_event *event)
{
	uint64_t values[2], before = event->enabled_ns;

	if (read(event->fd, values, sizeof(values)) != sizeof(values))
		return false;
	event->enabled_ns = values[1];
	return event->enabled_ns != before;
}

static void close_one(struct cpu_events *events, int cpu)
{
	struct cpu_event *event = &events->cpus.items[cpu];

	if (event->fd >= 0 && events->closing)
		events->closing(events->context, cpu);
	closep(&event->fd);
}

/* 1 if it was opened, 0 if the CPU is offline. */
static int open_one(struct cpu_events *events, int cpu, struct error *error)
{
	struct perf_event_attr attr = events->attr;
	AUTO_CLOSE int fd = -1;
	int r;

	attr.size = sizeof(attr);
	attr.disabled = 1;
	attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	fd = syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
	if (fd < 0 && errno == ENODEV)
		return 0;
	if (fd < 0)
		return error_set(
			error, errno, "cannot open %s on CPU %d: %m; %s", events->what, cpu,
			errno == EACCES || errno == EPERM ? "run as root, or with CAP_PERFMON"
							  : "see `tracectl doctor`");
	r = events->opened ? events->opened(events->context, cpu, fd, error) : 0;
	if (r < 0)
		return r;
	events->cpus.items[cpu] = (struct cpu_event){ .fd = take_fd(&fd) };
	if (ioctl(events->cpus.items[cpu].fd, PERF_EVENT_IOC_ENABLE, 0) < 0)
		return error_set(error, errno, "cannot enable %s on CPU %d: %m", events->what, cpu);
	return 1;
}

int cpu_events_update(struct cpu_events *events, struct error *error)
{
	int opened = 0;

	if (clock_now() < events->next_check_ns)
		return 0;
	events->next_check_ns = clock_now() + CHECK_NS;
	while ((int)events->cpus.count < libbpf_num_possible_cpus())
		vec_push(&events->cpus, { .fd = -1 });
	for (size_t cpu = 0; cpu < events->cpus.count; cpu++) {
		int r;

		if (events->cpus.items[cpu].fd >= 0 && is_alive(&events->cpus.items[cpu]))
			continue;
		close_one(events, cpu);
		r = open_one(events, cpu, error);
		if (r < 0)
			return r;
		opened += r;
	}
	return opened;
}

void cpu_events_close(struct cpu_events *events)
{
	for (size_t cpu = 0; cpu < events->cpus.count; cpu++)
		close_one(events, cpu);
	vec_free(&events->cpus);
	events->next_check_ns = 0;
}
