/*
 * The requests that wait to be pushed, as one file each in a folder of bounded size. A file holds
 * the query string on one line, then the body. Any thread may call these.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct push_request {
	char *query; /* owns the memory of both */
	const char *body;
	size_t body_size;
};

struct spool;

int spool_open(int state_dir, uint64_t size_limit, struct spool **out, struct error *error);
void spool_free(struct spool *spool);

/* Drops the oldest requests if it needs their room. */
int spool_add(struct spool *spool, const char *query, const void *body, size_t body_size,
	      struct error *error);

/* The oldest request, for the one sender, who frees `query`. False if there is none. */
bool spool_borrow(struct spool *spool, struct push_request *request);

/* Ends the loan. A request that the server has answered for good leaves the spool. */
void spool_return(struct spool *spool, bool answered);

/* Gives the number and size of the requests that wait. Returns how many have been dropped. */
uint64_t spool_measure(struct spool *spool, uint64_t *count, uint64_t *bytes);
