/*
 * Preloaded into tracectl, plays /dev/kfd for the card of fake_hsakmt.c, and for a second one that
 * nobody uses. Each card's events come from a connection to the socket $FAKE_KFD_EVENTS.ID, if
 * that is set, which is first sent the mask of those that are wanted.
 */
#include "fake_kfd.h"
#include "modes/gpu/rocm/kfd_abi.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define OTHER_GPU_ID 777
#define OTHER_LEAD_NS 60000000000

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int open(const char *path, int flags, ...)
{
	va_list rest;
	mode_t mode;

	va_start(rest, flags);
	mode = va_arg(rest, mode_t);
	va_end(rest);
	return openat(AT_FDCWD, strcmp(path, "/dev/kfd") ? path : "/dev/null", flags, mode);
}

static int open_events(unsigned int gpu_id)
{
	struct sockaddr_un address = { AF_UNIX };
	int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s.%u",
		 getenv("FAKE_KFD_EVENTS") ?: "", gpu_id);
	if (connect(connection, (struct sockaddr *)&address, sizeof(address)) == 0)
		return connection;
	close(connection);
	return open("/dev/null", O_RDWR | O_CLOEXEC);
}

int ioctl(int fd, unsigned long request, ...)
{
	int (*real)(int, unsigned long, ...) = dlsym(RTLD_NEXT, "ioctl");
	va_list rest;
	void *argument;

	va_start(rest, request);
	argument = va_arg(rest, void *);
	va_end(rest);
	if (request == KFD_LIST_GPUS) {
		struct kfd_list_request *list = argument;
		struct kfd_listed_gpu *gpus = (void *)list->gpus;

		gpus[0].gpu_id = OTHER_GPU_ID;
		gpus[1].gpu_id = FAKE_GPU_ID;
		list->count = 2;
	} else if (request == KFD_READ_CLOCK) {
		struct kfd_clock_request *clocks = argument;

		clocks->gpu_ticks = fake_ticks(fake_boot_ns() +
					       (clocks->gpu_id == FAKE_GPU_ID ? 0 : OTHER_LEAD_NS));
	} else if (request == KFD_OPEN_EVENTS) {
		struct kfd_events_request *events = argument;

		events->fd = open_events(events->gpu_id);
	} else {
		return real(fd, request, argument);
	}
	return 0;
}
