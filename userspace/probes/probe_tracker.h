/*
 * Follows the targets for a mode that probes: finds the files in which the options choose
 * functions, ahead of their mapping where it can, and tells the mode where probes are due and no
 * longer due. docs/probes.md has the design. The mode passes its own operations on to the
 * functions of the same names. All is for the control thread, unless it says otherwise.
 */
#pragma once

#include "binary/code/hazards.h"
#include "pipeline/mode_host.h"
#include "probes/library_search.h"
#include "probes/prober.h"
#include "probes/selection.h"

/* A file with chosen functions. Lives as long as the tracker. */
struct probed_file {
	/* These do not change once it has been added, so any thread may read them. */
	const char *path;
	chosen_list functions; /* see chosen_find(); none only after probe_tracker_want_file() */
	void *data;	       /* the mode's */
	bool prefers_tied; /* for read_file() to set: it needs more than file-wide probes give */

	/* Both are NULL while it is released. */
	struct mapped_file *file;
	struct code *code;
};

/* The probes of one such file: tied to one process, or file-wide. */
struct placement {
	struct probed_file *file;
	struct process *process; /* NULL: every process on the host that maps the file */
	bool is_late;		 /* the capture was active before it */
	uint64_t since_ns;	 /* the tracker's */
	bool is_lost;		 /* likewise */
	void *data;		 /* the mode's */
};

static inline pid_t placement_pid(const struct placement *placement)
{
	return placement->process ? placement->process->pid : 0;
}

enum unplacing {
	UNPLACE_UNUSED,	   /* its processes are no longer targets, or the mode is being detached */
	UNPLACE_REPLACED,  /* other placements of the file have taken over all its processes */
	UNPLACE_SUSPENDED, /* its processes go on without probes */
};

struct probe_tracker_ops {
	enum mode mode;
	bool unnamed;	  /* wildcards also choose functions that only .eh_frame knows */
	bool is_implicit; /* the patterns are the mode's own: they need not match, nor are excluded
			   */
	bool is_cumulative; /* each rotated file has the results since the start, and so needs all
			       gaps */

	/* On a background thread, for each file that is read: does whatever is slow. */
	void (*read_file)(void *mode, struct probed_file *file);
	/*
	 * Optional, and on a background thread: any number that the mode wants to keep of a file
	 * that a probed process maps. Without this, only the hazards that imports show are found.
	 */
	uint64_t (*note)(struct mapped_file *file, bool is_executable);
	/* Optional. All files of a probed process have been read, so its hazards are known. */
	void (*examined)(void *mode, struct process *process);
	/* Optional. The answers of probe_tracker_disturbs_debugger() may have changed. */
	void (*debuggers_changed)(void *mode);

	/* After read_file(), and before it is first placed. On failure it is never placed. */
	int (*add_file)(void *mode, struct probed_file *file, struct error *error);
	/* No target uses it any more. Its `file` and `code` are about to go. */
	void (*release_file)(void *mode, struct probed_file *file);
	/* Optional. It has come back, with a new `file` and `code` and the same functions. */
	void (*reopen_file)(void *mode, struct probed_file *file);
	/* Optional. For each file that has `data`, whether or not it was added. */
	void (*free_file)(void *mode, struct probed_file *file);

	/*
	 * Attach probes. For a moment a process may have both file-wide probes and its own. A
	 * failure fails probe_tracker_attach(), and later is a warning; -ESRCH is neither, and
	 * after -EAGAIN it is tried again. After -EINPROGRESS some are in, and either this or
	 * unplace() follows for the same placement.
	 */
	int (*place)(void *mode, struct placement *placement, struct error *error);
	/* Close them, without waiting. */
	void (*unplace)(void *mode, struct placement *placement, enum unplacing why);
	/* Wait until all that were closed are out of the code. */
	void (*wait_removed)(void *mode);
	/*
	 * For tied probes. Close some probe at each of their places: the kernel then clears those
	 * in all other processes.
	 */
	void (*shed)(void *mode, struct placement *placement);
};

struct probe_tracker;

/* The prober is the mode's, and must outlive the tracker. */
int probe_tracker_new(const struct mode_host *host, const string_list *patterns,
		      struct prober *prober, const struct probe_tracker_ops *ops, void *mode,
		      struct probe_tracker **out, struct error *error);

/* It must not be attached. */
void probe_tracker_free(struct probe_tracker *tracker);

void probe_tracker_changed(struct probe_tracker *tracker, const struct target_change *change);

/* Adds the files of the first targets. Fails, saying why, if a pattern matches nothing. */
int probe_tracker_prepare(struct probe_tracker *tracker, struct error *error);

int probe_tracker_attach(struct probe_tracker *tracker, struct error *error);
void probe_tracker_maintain(struct probe_tracker *tracker);
void probe_tracker_catch_up(struct probe_tracker *tracker);
void probe_tracker_detach(struct probe_tracker *tracker);

/*
 * A child that is not traced inherits its parent's breakpoints, and pays for them. If there has
 * been one, this has the mode shed them.
 */
void probe_tracker_shed_strays(struct probe_tracker *tracker);

/*
 * For a mode that has probes for a file in which no function may be chosen. Has it read, added and
 * placed like the others. NULL until it has been added, and for good if it cannot be read.
 */
const struct probed_file *probe_tracker_want_file(struct probe_tracker *tracker,
						  struct mapped_file *file);

/* The mode has failed to replace the placement's probes, and it has none now. It is unplaced soon.
 */
void probe_tracker_lose(struct placement *placement, const struct error *error);

typedef VEC(struct process *) process_list;

/* Appends the targets that use a probed file. They are borrowed until the next change. */
void probe_tracker_list_processes(const struct probe_tracker *tracker, process_list *processes);

/* After probe_tracker_prepare(): whether some pattern waits for a file that is yet to come. */
bool probe_tracker_awaits_files(const struct probe_tracker *tracker);

/* Whether probe_tracker_attach() has returned 0 since the last detach. */
bool probe_tracker_is_active(const struct probe_tracker *tracker);

/* For a probe that the mode ties to the process by itself: whether it has to stay out for now. */
bool probe_tracker_disturbs_debugger(const struct probe_tracker *tracker,
				     const struct process *process, struct mapped_file *file);

/* Of all that the process has mapped or, for a command, is about to. */
uint32_t probe_tracker_hazards(struct probe_tracker *tracker, const struct process *process);

/* Those of all the processes that have used the file, as far as they are known. */
uint32_t probe_tracker_file_hazards(const struct probed_file *file);

/* What the mode's note() gave for the file, or 0. */
uint64_t probe_tracker_note(struct probe_tracker *tracker, const struct mapped_file *file);

/* The files that probe_tracker_hazards() covers, for the caller to clear. */
file_list probe_tracker_files(struct probe_tracker *tracker, const struct process *process);

/* Whether the file is among those, as opposed to probed ahead of a dlopen. */
bool probe_tracker_maps_file(struct probe_tracker *tracker, const struct process *process,
			     const struct probed_file *file);

/* The pages of the mappings that probe_tracker_hazards() covers, as exec_vm counts them. */
uint64_t probe_tracker_code_pages(struct probe_tracker *tracker, const struct process *process);

/* For the sequencer: whether what points into the file's code may still be read. */
bool probed_file_has_code(const struct probed_file *file);

/* For the sequencer: the function's id in the trace, for the writer's current generation. */
uint32_t probe_tracker_function_id(struct probe_tracker *tracker, const struct probed_file *file,
				   const struct chosen_function *function);
