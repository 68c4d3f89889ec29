/* The size of the buffer queue, and when its buffers reach the file. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define BUFFER_SIZE_MIN 1024 /* holds the largest record of a fixed size */
#define BUFFER_SIZE_MAX (16 << 20)
#define BUFFER_COUNT_MIN 2
#define BUFFER_QUEUE_MAX (UINT64_C(4) << 30) /* size times count */

enum flush_policy {
	FLUSH_STREAM, /* by interval or size, whichever comes first */
	FLUSH_STOP,
	FLUSH_MANUAL,
};

enum flush_sync {
	SYNC_NEVER,
	SYNC_STOP,
	SYNC_FLUSH,
};

struct flush_options {
	enum flush_policy policy;
	uint64_t interval_ns, size; /* 0: not by this */
	uint64_t buffer_size;
	uint32_t buffer_max;
	bool no_file_flush;
	enum flush_sync sync;
};
