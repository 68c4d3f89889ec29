/* When an event earns a snapshot, and the watch for targets that die of a signal. */
#pragma once

#include "capture/files.h"
#include "modes/mode.h"

#define TRIGGER_INTERVAL_NS UINT64_C(1000000000)
/* Once there are TRIGGER_MAX_FILES, and each new one replaces the oldest. */
#define TRIGGER_LATE_INTERVAL_NS (3600 * TRIGGER_INTERVAL_NS)

/* A zeroed one is ready. */
struct triggers {
	struct crash_bpf *skeleton;
	uint64_t last_crashed; /* a process's serial */
	uint64_t next_ns, next_crash_ns;
	uint64_t fired;
	uint64_t skipped;
	bool pending; /* a snapshot is owed; for the capture to clear */
};

/* Does nothing unless the options ask for it. */
int triggers_watch_crashes(struct triggers *triggers, const struct mode_host *host,
			   struct error *error);
void triggers_close(struct triggers *triggers);

void triggers_fire(struct triggers *triggers, const struct mode_host *host, const char *cause);
void triggers_decode_crash(struct triggers *triggers, const struct mode_host *host,
			   const struct event_header *event, size_t size);

/* Tells how many were passed over. */
void triggers_sum_up(const struct triggers *triggers, const struct mode_host *host);
