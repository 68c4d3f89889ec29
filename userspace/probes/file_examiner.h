/*
 * Does for probe_tracker.c the reading of files, on a background thread. It does one job at a time,
 * because what is chosen in a library depends on what the executables have matched.
 */
#pragma once

#include "probes/tracked_file.h"

enum examination_kind {
	EXAMINE_SEARCH,	 /* for a command's files, and for the libraries that patterns name */
	EXAMINE_CHOOSE,	 /* one file's functions */
	EXAMINE_HAZARDS, /* of all that one process maps */
	EXAMINE_CHECK,	 /* that every pattern has matched */
};

struct file_facts {
	uint64_t id, hazards, note;
};

/* A job, with its results. */
struct examination {
	struct file_examiner *examiner;
	enum examination_kind kind;
	struct probed_process *target; /* a copy; a search fills in `expected` and `named` */
	struct tracked_file *file;     /* for done() to take, if `is_wanted` is set by then */
	bool is_wanted;
	VEC(struct file_facts) facts;
	struct idmap targets; /* copies of all, for a check */
	int result;
	struct error error;
};

struct file_examiner {
	struct probe_context *context;
	struct selection *selection;
	/* Called on the control thread when a job has ended. */
	void (*done)(void *owner, struct examination *job);
	void *owner;

	bool is_busy;
	struct idmap hazards, notes; /* by file id */
};

void file_examiner_clear(struct file_examiner *examiner);

/* The hazards of those of the process's files that have been read, and HAZARD_PENDING for the rest.
 */
uint32_t file_examiner_hazards(const struct file_examiner *examiner,
			       const struct probed_process *target);

/* The rest start a job, so the examiner must not be busy. */

void file_examiner_search(struct file_examiner *examiner, const struct probed_process *target);

/* A file that `is_wanted` is read for probing even if none of its functions is chosen. */
void file_examiner_choose(struct file_examiner *examiner, struct mapped_file *file,
			  bool is_executable, bool is_wanted);
void file_examiner_find_hazards(struct file_examiner *examiner,
				const struct probed_process *target);
void file_examiner_check(struct file_examiner *examiner, const struct idmap *targets);
