/* What we use of <linux/kfd_ioctl.h>, which does not compile on Debian 12. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

struct kfd_clock_request {
	uint64_t gpu_ticks, host_clocks[3];
	uint32_t gpu_id, padding;
};

struct kfd_listed_gpu {
	uint64_t apertures[6];
	uint32_t gpu_id, padding;
};

struct kfd_list_request {
	uint64_t gpus; /* the address of as many as `count` */
	uint32_t count, padding;
};

struct kfd_events_request {
	uint32_t gpu_id, fd;
};

#define KFD_READ_CLOCK _IOWR('K', 0x05, struct kfd_clock_request)
#define KFD_LIST_GPUS _IOWR('K', 0x14, struct kfd_list_request)
#define KFD_OPEN_EVENTS _IOWR('K', 0x1f, struct kfd_events_request)

/* The first number of each line that can be read from that descriptor. */
enum kfd_event {
	KFD_VM_FAULT = 1,
	KFD_RESET_START = 3,
	KFD_RESET_END,
	KFD_MIGRATION_START,
	KFD_MIGRATION_END,
	KFD_PAGE_FAULT_START,
	KFD_PAGE_FAULT_END,
	KFD_EVICTION_START,
	KFD_EVICTION_END,
	KFD_OF_ALL_PROCESSES = 64, /* only in the mask */
};

/* What is written to it says which are wanted. */
#define KFD_EVENT_BIT(event) (UINT64_C(1) << ((event)-1))
#define KFD_MAX_LINE 96
