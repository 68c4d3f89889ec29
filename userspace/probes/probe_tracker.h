/*
 * Follows the targets for a mode that probes: finds the files in which the options choose
 * functions, ahead of their mapping where it can, and tells the mode where probes are due and no
 * longer due. The mode passes its own operations on to the functions of the same names. All is for
 * the control thread, unless it says otherwise.
 */
#pragma once

#include "binary/code/hazards.h"
#include "pipeline/mode_host.h"
#include "probes/library_search.h"
#include "probes/prober.h"
#include "probes/selection.h"

/* A file with chosen functions. Lives as long as the tracker. */
struct probed_file {
	struct mapped_file *file;
	struct code *code;
	chosen_list functions; /* by offset; none only after probe_tracker_want_file() */
	void *data;	       /* the mode's */
};

/* One such file in one process. */
struct placement {
	struct process *process;
	struct probed_file *file;
	/* If not 0: since when the process could have run the file's code without probes. */
	uint64_t late_since_ns;
	bool has_moved; /* the user knows that its code is no longer all the file's */
	void *data;	/* the mode's */
};

struct probe_tracker_ops {
	enum mode mode;
	bool unnamed; /* wildcards also choose functions that only .eh_frame knows */

	/* On a background thread, once for each file: does whatever is slow. */
	void (*read_file)(void *mode, struct probed_file *file);
	/*
	 * Optional, and on a background thread: any number that the mode wants to keep of a file
	 * that a probed process maps. Hazards are found only for a mode that has this.
	 */
	uint64_t (*note)(struct mapped_file *file, bool is_executable);
	/* Optional. All files of the process have been read, so its hazards are known. */
	void (*examined)(void *mode, const struct process *process);

	/* After read_file(), and before it is first placed. On failure it is never placed. */
	int (*add_file)(void *mode, struct probed_file *file, struct error *error);
	/* Optional. At the end, for each file that was read. */
	void (*free_file)(void *mode, struct probed_file *file);

	/*
	 * Attach probes. A failure fails probe_tracker_attach(), and later is a warning; -ESRCH is
	 * neither, and after -EAGAIN it is tried again.
	 */
	int (*place)(void *mode, struct placement *placement, struct error *error);
	/* Close them: the process has ended, or the mode is detached. They stay through an exec. */
	void (*unplace)(void *mode, struct placement *placement);
	/*
	 * Close some probe at each of their places: the kernel then clears those in all other
	 * processes.
	 */
	void (*shed)(void *mode, struct placement *placement);
};

struct probe_tracker;

struct probe_tracker *probe_tracker_new(const struct mode_host *host, const string_list *patterns,
					const struct probe_tracker_ops *ops, void *mode);
void probe_tracker_free(struct probe_tracker *tracker);

/* While attached, places and unplaces at once. */
void probe_tracker_changed(struct probe_tracker *tracker, const struct target_change *change);

/* Adds the files of the first targets. Fails, saying why, if a pattern matches nothing. */
int probe_tracker_prepare(struct probe_tracker *tracker, struct error *error);

int probe_tracker_attach(struct probe_tracker *tracker, struct error *error);
void probe_tracker_detach(struct probe_tracker *tracker);

/*
 * For a mode that has probes for a file in which no function may be chosen. Has it read, added and
 * placed like the others. NULL until it has been added, and for good if it cannot be read.
 */
const struct probed_file *probe_tracker_want_file(struct probe_tracker *tracker,
						  struct mapped_file *file);

/* Tries again what could not be placed. */
void probe_tracker_maintain(struct probe_tracker *tracker);

/*
 * A child that is not traced inherits its parent's breakpoints, and pays for them.
 * If there has been one, this has the mode shed them.
 */
void probe_tracker_shed_strays(struct probe_tracker *tracker, struct prober *prober);

/* Of all that the process has mapped or, for a command, is about to. */
uint32_t probe_tracker_hazards(struct probe_tracker *tracker, const struct process *process);

/* What the mode's note() gave for the file, or 0. */
uint64_t probe_tracker_note(struct probe_tracker *tracker, const struct mapped_file *file);

/* Those files, for the caller to clear. */
file_list probe_tracker_files(struct probe_tracker *tracker, const struct process *process);

/* Whether the file is among those, as opposed to probed ahead of a dlopen. */
bool probe_tracker_maps_file(struct probe_tracker *tracker, const struct process *process,
			     const struct probed_file *file);

/* The pages of the mappings that probe_tracker_hazards() covers, as exec_vm counts them. */
uint64_t probe_tracker_code_pages(struct probe_tracker *tracker, const struct process *process);

/* For the sequencer: the function's id in the trace, for the writer's current generation. */
uint32_t probe_tracker_function_id(struct probe_tracker *tracker, const struct probed_file *file,
				   const struct chosen_function *function);
