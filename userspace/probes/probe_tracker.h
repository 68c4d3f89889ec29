/*
 * Follows the targets for a mode that probes: finds the files in which the options choose
 * functions, ahead of their mapping where it can, and tells the mode where probes are due and no
 * longer due. The mode passes its own operations on to the functions of the same names.
 */
#pragma once

#include "binary/code/hazards.h"
#include "modes/mode.h"
#include "probes/library_search.h"
#include "probes/prober.h"
#include "probes/selection.h"

/* A file with chosen functions. Lives as long as the follower. */
struct probed_file {
	struct mapped_file *file;
	struct code *code;
	chosen_list functions; /* by offset; at least one */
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

struct follower_ops {
	bool unnamed; /* wildcards also choose functions that only .eh_frame knows */

	/* Once for each file, before it is first placed. On failure it is never placed. */
	int (*add_file)(void *mode, struct probed_file *file, struct error *error);
	/* Optional. At the end, for each file that was added. */
	void (*free_file)(void *mode, struct probed_file *file);

	/*
	 * Attach probes. A failure fails follower_attach(), and later is a warning; -ESRCH is
	 * neither.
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

struct follower;

struct follower *follower_new(const struct mode_host *host, const string_list *patterns,
			      const struct follower_ops *ops, void *mode);
void follower_free(struct follower *follower);

/* While attached, places and unplaces at once. */
void follower_changed(struct follower *follower, const struct target_change *change);

/* Adds the files of the first targets. Fails, saying why, if a pattern matches nothing. */
int follower_prepare(struct follower *follower, struct error *error);

int follower_attach(struct follower *follower, struct error *error);
void follower_detach(struct follower *follower);

/*
 * For each tick. A child that is not traced inherits its parent's breakpoints, and pays for them.
 * If there has been one, this has the mode shed them.
 */
void follower_shed_strays(struct follower *follower, struct prober *prober);

/*
 * Of all that the process has mapped or, for a command, is about to. The reason names the file.
 * Each file is examined once, so it is cheap to ask again after every change.
 */
struct hazards follower_hazards(struct follower *follower, const struct process *process);

/* Those files, for the caller to clear. */
file_list follower_files(struct follower *follower, const struct process *process);

/* Whether the file is among those, as opposed to probed ahead of a dlopen. */
bool follower_maps_file(struct follower *follower, const struct process *process,
			const struct probed_file *file);

/* The pages of the mappings that follower_hazards() covers, as the kernel's exec_vm counts them. */
uint64_t follower_code_pages(struct follower *follower, const struct process *process);

/* The function's id in the trace, for the writer's current generation. */
uint32_t follower_function_id(struct follower *follower, const struct probed_file *file,
			      const struct chosen_function *function);
