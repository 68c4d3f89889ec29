/* How far a capture has come, in words. */
#pragma once

#include "capture/capture.h"

struct summary {
	char text[256];
};

/* "3,012 events in 3.01s, 0 lost, 100% of stacks whole, 24.1 KiB written" */
struct summary summary_line(const struct capture_status *status);

/* On standard error: what was recorded, and the command that reads `path` unless it is NULL. */
void summary_print(const struct capture_status *status, uint32_t modes, const char *path);

/* Says nothing of none. */
void summary_warn_of_untimed(uint64_t count);
