/*
 * The profiles that wait to be pushed, as one file each in a folder of bounded size. A file holds
 * one line of text, then a body. Any thread may call these.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct spool_file {
	char *head; /* owns the memory of both */
	const char *body;
	size_t body_size;
};

struct spool;

int spool_open(int state_dir, uint64_t size_limit, struct spool **out, struct error *error);
void spool_free(struct spool *spool);

/* Drops the oldest files if it needs their room. */
int spool_add(struct spool *spool, const char *head, const void *body, size_t body_size,
	      struct error *error);

/*
 * Lends the one sender the oldest file that it does not have yet: 1, or 0 if there is none. One
 * that cannot be read is lent too, with -EBADMSG if it never will be.
 */
int spool_borrow(struct spool *spool, struct spool_file *file);

/* Ends all loans. The first `done` of those files leave the spool. */
void spool_return(struct spool *spool, size_t done);

/* Between loans: the oldest goes to the end of the line. */
void spool_postpone(struct spool *spool);

/* Gives the number and size of the files that wait. Returns how many have been dropped. */
uint64_t spool_measure(struct spool *spool, uint64_t *count, uint64_t *bytes);
