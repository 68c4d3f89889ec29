/* Reads a part of a mapped file on a thread of its own, which is all that a stall can cost. */
#pragma once

#include "base/credentials.h"
#include "objects/mapped_file.h"

#include <pthread.h>
#include <sys/stat.h>

#define BUILD_ID_TEXT_SIZE 129

/* What a thread does every few milliseconds while it waits for a load. `run` may be NULL. */
struct meanwhile {
	void (*run)(void *context);
	void *context;
};

struct file_load {
	const struct file_part *part;
	int fd;	  /* O_PATH; -1 for the vDSO */
	int root; /* or -1 */
	const char *path;
	const struct statx *stat; /* when it was mapped */
	const struct credentials *client;
	struct meanwhile meanwhile;
};

/* Borrows its arguments. -ETIMEDOUT once the thread has made no progress for some seconds. */
int file_load(const struct file_load *load, const struct notifier *notifier, void **part,
	      char build_id[BUILD_ID_TEXT_SIZE], struct error *error);

/* False, with the thread detached, once it has made no progress for some seconds. */
bool join_unless_stalled(pthread_t thread, struct meanwhile meanwhile);
