/* What the parts of one probe tracker share. All is the control thread's. */
#pragma once

#include "probes/debugger_watch.h"
#include "probes/probe_tracker.h"

enum probing_state {
	PROBING_OFF,
	PROBING_STARTING, /* probes are going in, and the capture is not active before they are */
	PROBING_ON,
};

struct probe_context {
	const struct mode_host *host;
	const struct probe_tracker_ops *ops;
	void *mode;
	struct prober *prober;
	enum probing_state state;
	uint64_t on_since_ns;
	bool has_family; /* the targets are, or have been, more than one process */
	debugged_list debugged;
	bool pins_gaps;
	uint64_t gaps_pinned;

	int result; /* of the first failure that was fatal */
	struct error error;
	unsigned int warnings;
};

/* Warns, unless there have been too many warnings. */
PRINTF_LIKE(2, 3) void probe_context_warn(struct probe_context *context, const char *format, ...);

/* Fails the prepare() or attach() that is under way if `fatal`, and otherwise only warns. */
void probe_context_fail(struct probe_context *context, bool fatal, int result,
			const struct error *error);
