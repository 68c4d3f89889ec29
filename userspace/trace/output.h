/*
 * A thread that does all the waiting for the disk: it writes batches of blocks, in order, to
 * their files. No function here waits for it, but for output_free(), briefly.
 */
#pragma once

#include "trace/block.h"
#include "trace/writer.h"

struct output;

struct output_batch {
	bool opens; /* starts the file `fd`, which is taken */
	int fd;
	uint64_t file;	   /* by its number; 0 for the one that was opened last */
	block_list blocks; /* taken */
	bool syncs, closes;
	int refusal; /* a negative errno to answer with, in its turn */
	struct trace_done done;
};

struct output_status {
	size_t backlog;	     /* memory of the blocks that wait */
	size_t batches;	     /* that wait, or are being written */
	uint64_t files;	     /* opened so far */
	uint64_t file_bytes; /* of the last one */
	uint64_t total_bytes;
	int failure; /* the first */
	struct tally written;
};

int output_new(struct output **out, struct error *error);

/* Answers open batches with -ECANCELED. A thread that the disk holds up frees the rest later. */
void output_free(struct output *output);

/* Returns the number of its file. */
uint64_t output_submit(struct output *output, const struct output_batch *batch);
struct output_status output_status(struct output *output);

/* Says what a batch's result means, and returns it. */
int output_explain(int failure, struct error *error);
