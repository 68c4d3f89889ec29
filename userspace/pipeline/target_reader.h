/*
 * Reads targets' memory and files for the sequencer, which may not wait for either. The
 * functions are the sequencer's, unless they say otherwise.
 */
#pragma once

#include "base/vec.h"
#include "pipeline/mode_host.h"

struct work_queue;

/* Embed it first. A job that stalls is left behind, so it must own all that `read` uses. */
struct read_job {
	void (*read)(struct read_job *job);   /* on a thread of its own */
	void (*follow)(struct read_job *job); /* optional: there, unless it stalled */
	/* On the sequencer, after all events from before the end of `read` unless `is_early`. */
	void (*finish)(struct read_job *job, bool has_stalled);
	void (*free)(struct read_job *job);

	/* For `read`: a BPF table of the mode's, and the client's rights or NULL. */
	int table;
	struct credentials *client;

	bool is_early;

	/* Private */
	_Atomic unsigned int references;
	_Atomic uint64_t ended_ns;
	bool has_stalled;
};

/* Set the first two, and leave the rest zero. */
struct reader {
	const struct mode_host *host;
	const char *thread_name;
	struct work_queue *queue;
	VEC(struct read_job *) jobs;
};

/* `table` is borrowed, and may be -1. */
void reader_start(struct reader *reader, struct read_job *job, int table);

/* Finishes the jobs that had ended by `decoded_ns`. */
void reader_finish(struct reader *reader, uint64_t decoded_ns);

/* Also those that end by the deadline, early. */
void reader_hurry(struct reader *reader, uint64_t decoded_ns, uint64_t deadline_ns);

/* Waits for all jobs and finishes them, once there are no more events to decode. */
void reader_settle(struct reader *reader);

void reader_clear(struct reader *reader);

/*
 * For `read`: opens /proc/PID/NAME. Negative if the process has gone, or is closed to the client.
 */
int read_job_open(const struct read_job *job, const struct process *process, const char *name);

/* Only this file, and not process_vm_readv(), reaches memory that a GPU's driver maps. */
#define read_job_open_memory(job, process) read_job_open(job, process, "mem")
