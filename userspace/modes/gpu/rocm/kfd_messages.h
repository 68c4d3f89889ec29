/* Pairs the lines in which KFD tells that something starts and ends: see <linux/kfd_ioctl.h>. */
#pragma once

#include "base/idmap.h"
#include "trace/model.h"

#define KFD_MAX_UNENDED 4096 /* past that, the starts so far are forgotten */

struct kfd_happening {
	uint64_t time_ns; /* of its end */
	uint32_t tid;	  /* 0 for a reset */
	struct trace_gpu gpu;
};

/* A zeroed one is ready. */
struct kfd_messages {
	int64_t boot_to_ours_ns; /* from CLOCK_BOOTTIME, in which they tell the time */
	struct idmap starts;
};

/* A line from GPU number `gpu`. True if it ends something, whose duration is 0 if it is unknown. */
bool kfd_messages_add(struct kfd_messages *messages, size_t gpu, const char *line, uint64_t now_ns,
		      struct kfd_happening *happening);

void kfd_messages_clear(struct kfd_messages *messages);
