/*
 * The threads that resolve stacks. Each takes a whole batch, from any CPU, and gives back the same
 * events with a struct resolved_stack in the place of each stack. A batch that needs a file which
 * is still being read is put aside, and its worker goes on to another. The functions here are for
 * the sequencer, which gets the batches back in the order in which it added them.
 */
#pragma once

#include "pipeline/ring.h"
#include "stacks/resolver.h"

struct workers_config {
	struct stack_sources sources;
	size_t count;
	/* Where in an event its stack starts, if it is longer than that. NULL: none has one. */
	size_t (*stack_offset)(void *context, const struct event_header *event);
	void *context;
	const _Atomic uint64_t *loads_ended; /* counts the loads that a batch may be waiting for */
	int wakeup; /* signalled when the workers run out of batches, and on the way */
};

struct workers;

struct workers *workers_new(const struct workers_config *config);

/* Waits until no worker is running. That must come before they are freed. */
void workers_stop(struct workers *workers);
void workers_free(struct workers *workers);

struct work_item {
	struct batch *batch; /* NULL in an item that only marks a point in the order */
	uint64_t tag;	     /* the caller's */
};

void workers_add(struct workers *workers, struct work_item item);

/* Gives the workers again the batches whose files may have been read by now. */
void workers_retry(struct workers *workers);

/* The oldest item, if it is done. */
bool workers_take(struct workers *workers, struct work_item *item);

/* Of the batches that have been added and not taken. The events' stacks may not be used. */
size_t workers_bytes(const struct workers *workers);
void workers_visit(const struct workers *workers, event_visitor visit, void *context);
