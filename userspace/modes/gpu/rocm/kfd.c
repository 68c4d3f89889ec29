#include "modes/gpu/rocm/kfd.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"
#include "modes/gpu/rocm/kfd_abi.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>

#define CALIBRATION_NS (50 * NS_PER_MS)
#define ATTEMPTS 4
/* A clock that strays further from ours has stood still or been reset, and is learnt anew. */
#define MAX_DRIFT 0.001
#define MAX_JITTER_NS (100 * NS_PER_US)

int kfd_open(struct kfd *kfd, struct error *error)
{
	struct kfd_listed_gpu found[KFD_MAX_GPUS] = { 0 };
	struct kfd_list_request request = {
		.gpus = (uintptr_t)found,
		.count = KFD_MAX_GPUS,
	};

	*kfd = (struct kfd){ .fd = open(KFD_DEVICE, O_RDWR | O_CLOEXEC) };
	if (kfd->fd < 0 && errno == ENOENT)
		return error_set(error, ENODEV,
				 "there is no " KFD_DEVICE "; load amdgpu, or in a container pass "
				 "that device in");
	if (kfd->fd < 0 || ioctl(kfd->fd, KFD_LIST_GPUS, &request) < 0)
		return error_set(error, errno,
				 "cannot use " KFD_DEVICE ": %m; run as root, with that device "
				 "allowed");
	kfd->count = MIN(request.count, KFD_MAX_GPUS);
	for (size_t i = 0; i < kfd->count; i++) {
		kfd->gpus[i].id = found[i].gpu_id;
		snprintf(kfd->gpus[i].name, sizeof(kfd->gpus[i].name), "kfd:%u", found[i].gpu_id);
	}
	return 0;
}

void kfd_close(struct kfd *kfd)
{
	closep(&kfd->fd);
}

/* The quickest of a few tries was not preempted. */
static struct kfd_clock_reading read_clock(int fd, uint32_t id)
{
	struct kfd_clock_reading best = { 0 };
	uint64_t least_ns = UINT64_MAX;

	for (int i = 0; i < ATTEMPTS; i++) {
		struct kfd_clock_request clocks = { .gpu_id = id };
		uint64_t before_ns = clock_now(), took_ns;

		if (ioctl(fd, KFD_READ_CLOCK, &clocks) < 0)
			break;
		took_ns = clock_now() - before_ns;
		if (took_ns < least_ns)
			best = (struct kfd_clock_reading){ clocks.gpu_ticks,
							   before_ns + took_ns / 2 };
		least_ns = MIN(least_ns, took_ns);
	}
	return best;
}

bool kfd_time_of(const struct kfd_gpu *gpu, uint64_t ticks, uint64_t *ns)
{
	double time_ns;

	if (!gpu->first.ns || gpu->latest.ticks <= gpu->first.ticks)
		return false;
	time_ns = (double)(int64_t)(ticks - gpu->latest.ticks) *
		  (double)(gpu->latest.ns - gpu->first.ns) /
		  (double)(gpu->latest.ticks - gpu->first.ticks);
	if (fabs(time_ns) >= (double)gpu->latest.ns)
		return false;
	*ns = gpu->latest.ns + (int64_t)time_ns;
	return true;
}

static bool keeps_time(const struct kfd_gpu *gpu, struct kfd_clock_reading now)
{
	uint64_t expected_ns;

	return kfd_time_of(gpu, now.ticks, &expected_ns) &&
	       (uint64_t)llabs((int64_t)(expected_ns - now.ns)) <=
		       MAX_JITTER_NS + (uint64_t)(MAX_DRIFT * (double)(now.ns - gpu->latest.ns));
}

void kfd_read_clocks(struct kfd *kfd)
{
	struct timespec pause = clock_timespec(CALIBRATION_NS);
	bool must_learn = false;

	for (struct kfd_gpu *gpu = kfd->gpus; gpu < kfd->gpus + kfd->count; gpu++) {
		struct kfd_clock_reading now = read_clock(kfd->fd, gpu->id);

		if (!keeps_time(gpu, now)) {
			/* One that stands still is asleep, and not worth waiting for again. */
			must_learn |= now.ticks != gpu->latest.ticks;
			gpu->first = now;
		}
		gpu->latest = now;
	}
	if (!must_learn)
		return;
	nanosleep(&pause, NULL);
	for (struct kfd_gpu *gpu = kfd->gpus; gpu < kfd->gpus + kfd->count; gpu++)
		gpu->latest = read_clock(kfd->fd, gpu->id);
}
