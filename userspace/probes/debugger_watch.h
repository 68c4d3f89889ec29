/*
 * Keeps a list of the processes that are under ptrace. A debugger that sets a breakpoint where a
 * probe is takes the probe's breakpoint for the program's own code, and writes it back later, when
 * nobody handles it any more. So probes must be out between its attach and its first breakpoint.
 * The kernel wakes a thread of this watch at the attach, and that wakes the control thread.
 */
#pragma once

#include "pipeline/mode_host.h"
#include "probes/file_identity.h"

struct debugged_process {
	pid_t pid;
	/*
	 * It has had some probe. The kernel then takes any breakpoint at a probed place for that
	 * probe, also one that is the debugger's, and also if the probe is for another process.
	 */
	bool has_had_probes;
	VEC(struct map_report) mappings; /* they own their paths */
};

typedef VEC(struct debugged_process) debugged_list;

void debugged_list_clear(debugged_list *list);
bool debugged_process_maps(const struct debugged_process *process,
			   const struct file_identity *file);

struct debugger_watch;

/* The first list is there when this returns. */
int debugger_watch_new(const struct mode_host *host, struct debugger_watch **out,
		       struct error *error);
void debugger_watch_free(struct debugger_watch *watch);

/* The kernel's map of the targets, which its program shares. Borrowed. */
int debugger_watch_targets_fd(const struct debugger_watch *watch);

/* Replaces `list` if there is a newer one, and returns whether there was. */
bool debugger_watch_take(struct debugger_watch *watch, debugged_list *list);

/* Asks the kernel now, for a process that may be too new to be on the list. */
bool process_is_debugged(pid_t pid);
