/* Records gaps: the times in which a target had a file's chosen code mapped, and no probes in it.
 */
#pragma once

#include "pipeline/mode_host.h"

enum gap_reason {
	GAP_NONE,
	GAP_NEW_FILE,
	GAP_NEW_PROCESS,
	GAP_SHARED_FILE,
	GAP_TOO_MANY_PROCESSES,
	GAP_DEBUGGER,
	GAP_FILE_WRITTEN,
	GAP_REFUSED,
};

struct gap {
	enum gap_reason reason;
	uint64_t start_ns;
};

/* For the control thread. `path` is copied. */
void gap_log_write(const struct mode_host *host, enum mode mode, pid_t pid, const char *path,
		   struct gap gap, uint64_t end_ns);
