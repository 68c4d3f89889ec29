/* The kernel's side of ROCm: its GPUs, and their clocks. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

#define KFD_DEVICE "/dev/kfd"
#define KFD_MAX_GPUS 64

struct kfd_gpu {
	uint32_t id;
	char name[16];

	/* The first reading of its clock and the latest. `ns` is 0 before there is one. */
	struct kfd_clock_reading {
		uint64_t ticks, ns;
	} first, latest;
};

struct kfd {
	int fd; /* negative if it could not be opened */
	size_t count;
	struct kfd_gpu gpus[KFD_MAX_GPUS];
};

/* -ENODEV if there is no such device. It needs kfd_close() either way. */
int kfd_open(struct kfd *kfd, struct error *error);
void kfd_close(struct kfd *kfd);

/* Reads each GPU's clock. The first time, it sleeps for a while to learn their rates. */
void kfd_read_clocks(struct kfd *kfd);

/* Our time at those ticks, which should be recent. False if the GPU's clock is not known. */
bool kfd_time_of(const struct kfd_gpu *gpu, uint64_t ticks, uint64_t *ns);
