/*
 * Does for probe_tracker.c all that waits for a file, on a background thread. It does one job at a
 * time, because what is chosen in a library depends on what the executables have matched.
 */
#pragma once

#include "probes/probe_tracker.h"
#include "probes/probed_process.h"

struct examination;

struct file_examiner {
	const struct mode_host *host;
	const struct probe_tracker_ops *ops;
	void *mode;
	struct selection *selection;
	/* Called on the control thread when a job has ended. */
	void (*done)(void *context, struct examination *job);
	void *context;

	bool is_busy;
	struct mapped_file *choosing; /* the file of the job at hand, if it has one */
	struct idmap examined;	      /* by file id, and whether as an executable */
	struct idmap wanted;	      /* by file id: those to probe even if no function is chosen */
	struct idmap hazards, notes;  /* by file id */
};

struct file_facts {
	uint64_t id, hazards, note;
};

/* A job, with its results. */
struct examination {
	struct file_examiner *examiner;
	struct probed_process *target; /* a copy; a search fills in `expected` and `named` */
	bool is_search, is_executable, is_wanted;
	struct probed_file *file; /* for done() to take, if it has functions or is wanted */
	VEC(struct file_facts) facts;
	struct idmap targets; /* copies of all, for a check */
	int result;
	struct error error;
};

void file_examiner_clear(struct file_examiner *examiner);
void probed_file_free(struct probed_file *file);

/* Each of these returns true if it has work to do, and starts that unless the examiner is busy. */

/* Finds the files of a command that has not started, and the libraries that patterns name. */
bool file_examiner_search(struct file_examiner *examiner, struct probed_process *target);

/* Chooses the file's functions, and has the mode read what it needs of them. */
bool file_examiner_choose(struct file_examiner *examiner, const struct probed_process *target,
			  struct mapped_file *file);

/* Fills in `hazards` and `notes` for all that the process has mapped. */
bool file_examiner_find_hazards(struct file_examiner *examiner,
				const struct probed_process *target);

/* Starts pattern_check(). The examiner must not be busy. */
void file_examiner_check(struct file_examiner *examiner, const struct idmap *targets);
