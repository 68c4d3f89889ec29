/*
 * Drives /dev/fakegpu. Each argument, or with none each line of input, is one step:
 *
 *	draw|copy|foreign MICROSECONDS [AFTER [AFTER]]	a job; 0 microseconds: until "release"
 *	compute MICROSECONDS				a job on the ring that times out
 *	fail MICROSECONDS ERROR				a job that the hardware ends so
 *	vmid MICROSECONDS N				a job whose VMID is free after N
 *	user DOORBELL					a fence of a user-mode queue
 *	sync N [N], point N				waits as Mesa does, on sync objects
 *	glance N MILLISECONDS				the same, which must time out
 *	poll N [N]					on a sync file, merged if there are two
 *	idle MILLISECONDS				a poll() of standard input
 *	fence						a fence that no job signals
 *	signal N, wait N				N and AFTER count our jobs and fences from 1
 *	release RING, flush RING
 *	move BYTES FROM TO [IS_EMPTY]
 *	interrupt CLIENT SOURCE DATA DATA [GC_VERSION]
 *	sleep MILLISECONDS
 *
 * It prints its pid first, and "ok" after each line of input.
 */
#include "fakegpu.h"

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <libdrm/drm.h>
#include <linux/sync_file.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#define MAX_HANDLES 4096
#define FRAME __attribute__((noinline))

static int device, render_node;
static unsigned int handles[MAX_HANDLES], handle_count = 1;

static inline __attribute__((always_inline)) int request(unsigned long command, long argument)
{
	int result = ioctl(device, command, argument);

	if (result < 0)
		err(1, "request %#lx", command);
	return result;
}

static unsigned int handle(unsigned long number)
{
	if (number >= handle_count)
		errx(2, "there is no job or fence %lu", number);
	return handles[number];
}

static struct fakegpu_job job_on(int ring, const unsigned long *n)
{
	return (struct fakegpu_job){ ring, n[0], { handle(n[1]), handle(n[2]) }, 0, 0 };
}

static inline __attribute__((always_inline)) void submit(struct fakegpu_job job)
{
	handles[handle_count++] = request(FAKEGPU_SUBMIT, (long)&job);
}

FRAME void draw_frame(const unsigned long *n)
{
	submit(job_on(FAKEGPU_GFX, n));
}

FRAME void upload_texture(const unsigned long *n)
{
	submit(job_on(FAKEGPU_SDMA, n));
}

FRAME void wait_for_gpu(const unsigned long *n)
{
	request(FAKEGPU_WAIT, handle(n[0]));
}

FRAME void trace_rays(const unsigned long *n)
{
	submit(job_on(FAKEGPU_COMPUTE, n));
}

static inline __attribute__((always_inline)) void must(int fd, unsigned long command,
						       void *argument)
{
	if (ioctl(fd, command, argument) < 0)
		err(1, "request %#lx", command);
}

/* With the fence of that number, or with 0 empty. */
static uint32_t sync_object(unsigned long number)
{
	struct drm_syncobj_create made = { 0 };
	struct drm_syncobj_handle import = {
		.flags = DRM_SYNCOBJ_FD_TO_HANDLE_FLAGS_IMPORT_SYNC_FILE
	};

	must(render_node, DRM_IOCTL_SYNCOBJ_CREATE, &made);
	if (number) {
		import.handle = made.handle;
		import.fd = request(FAKEGPU_SYNC_FILE, handle(number));
		must(render_node, DRM_IOCTL_SYNCOBJ_FD_TO_HANDLE, &import);
	}
	return made.handle;
}

FRAME void wait_for_objects(const unsigned long *n)
{
	uint32_t objects[] = { sync_object(n[0]), sync_object(n[1]) };

	must(render_node, DRM_IOCTL_SYNCOBJ_WAIT,
	     &(struct drm_syncobj_wait){ .handles = (uintptr_t)objects,
					 .timeout_nsec = INT64_MAX,
					 .count_handles = n[1] ? 2 : 1,
					 .flags = DRM_SYNCOBJ_WAIT_FLAGS_WAIT_ALL });
}

FRAME void glance_at_object(const unsigned long *n)
{
	uint32_t object = sync_object(n[0]);
	struct drm_syncobj_wait wait = { .handles = (uintptr_t)&object, .count_handles = 1 };
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	wait.timeout_nsec = now.tv_sec * 1000000000 + now.tv_nsec + n[1] * 1000000;
	if (ioctl(render_node, DRM_IOCTL_SYNCOBJ_WAIT, &wait) == 0 || errno != ETIME)
		errx(1, "the wait did not time out");
}

FRAME void wait_for_point(const unsigned long *n)
{
	uint32_t timeline = sync_object(0);
	uint64_t point = 7;

	must(render_node, DRM_IOCTL_SYNCOBJ_TRANSFER,
	     &(struct drm_syncobj_transfer){
		     .src_handle = sync_object(n[0]), .dst_handle = timeline, .dst_point = point });
	must(render_node, DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT,
	     &(struct drm_syncobj_timeline_wait){ .handles = (uintptr_t)&timeline,
						  .points = (uintptr_t)&point,
						  .timeout_nsec = INT64_MAX,
						  .count_handles = 1,
						  .flags =
							  DRM_SYNCOBJ_WAIT_FLAGS_WAIT_FOR_SUBMIT });
}

FRAME void wait_in_poll(const unsigned long *n)
{
	struct pollfd file = { request(FAKEGPU_SYNC_FILE, handle(n[0])), POLLIN, 0 };

	if (n[1]) {
		struct sync_merge_data merge = { .fd2 = request(FAKEGPU_SYNC_FILE, handle(n[1])) };

		must(file.fd, SYNC_IOC_MERGE, &merge);
		file.fd = merge.fence;
	}
	if (poll(&file, 1, -1) != 1)
		err(1, "poll");
}

FRAME void step(char *line)
{
	const char *verb = strsep(&line, " \n");
	unsigned long n[5] = { 0 };

	for (int i = 0; line && i < 5; i++)
		n[i] = strtoul(line, &line, 0);
	if (handle_count == MAX_HANDLES)
		errx(2, "too many jobs");

	if (!strcmp(verb, "draw"))
		draw_frame(n);
	else if (!strcmp(verb, "copy"))
		upload_texture(n);
	else if (!strcmp(verb, "foreign"))
		submit(job_on(FAKEGPU_FOREIGN, n));
	else if (!strcmp(verb, "compute"))
		trace_rays(n);
	else if (!strcmp(verb, "fail"))
		submit((struct fakegpu_job){ .duration_us = n[0], .error = n[1] });
	else if (!strcmp(verb, "vmid"))
		submit((struct fakegpu_job){ .duration_us = n[0], .vmid_after = handle(n[1]) });
	else if (!strcmp(verb, "user"))
		handles[handle_count++] = request(FAKEGPU_USER_FENCE, n[0]);
	else if (!strcmp(verb, "sync"))
		wait_for_objects(n);
	else if (!strcmp(verb, "glance"))
		glance_at_object(n);
	else if (!strcmp(verb, "point"))
		wait_for_point(n);
	else if (!strcmp(verb, "poll"))
		wait_in_poll(n);
	else if (!strcmp(verb, "idle"))
		poll(&(struct pollfd){ .fd = 0, .events = POLLIN }, 1, n[0]);
	else if (!strcmp(verb, "fence"))
		handles[handle_count++] = request(FAKEGPU_NEW_FENCE, 0);
	else if (!strcmp(verb, "signal"))
		request(FAKEGPU_SIGNAL, handle(n[0]));
	else if (!strcmp(verb, "wait"))
		wait_for_gpu(n);
	else if (!strcmp(verb, "release"))
		request(FAKEGPU_RELEASE, n[0]);
	else if (!strcmp(verb, "flush"))
		request(FAKEGPU_FLUSH, n[0]);
	else if (!strcmp(verb, "move"))
		request(FAKEGPU_MOVE, (long)&(struct fakegpu_move){ n[0], n[1], n[2], n[3] });
	else if (!strcmp(verb, "interrupt"))
		request(FAKEGPU_INTERRUPT,
			(long)&(struct fakegpu_interrupt){
				n[0], n[1], FAKEGPU_PASID_BASE + getpid(), { n[2], n[3] }, n[4] });
	else if (!strcmp(verb, "sleep"))
		usleep(n[0] * 1000);
	else
		errx(2, "unknown step '%s'", verb);
}

int main(int argc, char **argv)
{
	char line[128];

	device = open("/dev/fakegpu", O_RDWR);
	render_node = open("/dev/dri/renderD128", O_RDWR);
	if (device < 0 || render_node < 0)
		err(1, "/dev/fakegpu or its render node");
	setlinebuf(stdout);
	printf("%d\n", getpid());
	for (int i = 1; i < argc; i++)
		step(argv[i]);
	while (argc == 1 && fgets(line, sizeof(line), stdin)) {
		step(line);
		puts("ok");
	}
	return 0;
}
