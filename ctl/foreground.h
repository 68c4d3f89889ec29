/*
 * A capture that runs in this process, for `record` and `top`: its command, the signals that end it
 * and its warnings. These functions print their errors and return exit statuses.
 */
#pragma once

#include "capture/capture.h"
#include "ctl/flags.h"
#include "options/settings.h"

/* Cuts a temporary trace into files, and hands each over once it has all of its events. */
struct foreground_slices {
	uint64_t interval_ns; /* 0: one file */
	void (*take)(void *context, const char *path);
	void *context;
};

struct foreground_plan {
	const char *name; /* of the tracectl command */
	const setting_list *settings;
	const struct operands *operands;
	/* The trace is only a means: it goes to a private folder and is removed at the end. */
	bool temporary;
	struct foreground_slices slices;
	/* That the trace will be exported in, or NULL. It is checked before the start. */
	const char *format;
	/* Receives the warnings. NULL: they are printed. */
	const struct notifier *notifier;
};

struct foreground;

/* Blocks SIGINT, SIGTERM, SIGHUP, SIGUSR2 and SIGCHLD for good. Call it before making threads. */
int foreground_start(const struct foreground_plan *plan, struct foreground **out);

/*
 * Waits until something happens, `fd` (or -1) is readable, a signal is handled or the time is up.
 * Returns false once the capture has ended.
 */
bool foreground_wait(struct foreground *foreground, int fd, int timeout_ms);

void foreground_get_status(struct foreground *foreground, struct capture_status *status);
const struct capture_options *foreground_options(const struct foreground *foreground);

/* The trace, which is there once the capture is active; under --rotate, the last complete one. */
const char *foreground_trace_path(const struct foreground *foreground);

/* Makes foreground_finish() leave the command running rather than wait for it. */
void foreground_leave_command(struct foreground *foreground);

/* Leaves a temporary trace where it is. */
void foreground_keep_trace(struct foreground *foreground);

/*
 * Ends the capture, says why if it failed, waits for the command and frees everything. Returns the
 * command's status if that is not 0, and otherwise whether all went well.
 */
int foreground_finish(struct foreground *foreground);
