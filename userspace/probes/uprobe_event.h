/*
 * Many probes as one tracefs event with one perf event on it: a perf event for each would take a
 * tenth of a second apiece to close. For prober.c; any thread may call.
 */
#pragma once

#include "probes/prober.h"

struct tracefs;
struct uprobe_event;

/* uprobe_events, which only root can open, to read; or a negative errno. */
int tracefs_open_to_lock(void);

/* Mounts tracefs where nobody else sees it, and removes the events of tracers that have died. */
int tracefs_open(struct tracefs **out, struct error *error);
void tracefs_free(struct tracefs *tracefs);
DEFINE_CLEANUP(struct tracefs *, tracefs_free)

/* The probes fire for the whole process while its thread `tid` lives, or with -1 for every process.
 * Returns a negative errno. */
int uprobe_event_attach(struct tracefs *tracefs, int program_fd, int cookie_map_fd,
			const struct probe_request *request, pid_t tid, struct uprobe_event **out);
void uprobe_event_close(struct uprobe_event *event);
