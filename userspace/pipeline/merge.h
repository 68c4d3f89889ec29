/* Puts the CPUs' events into one time order. */
#pragma once

#include "pipeline/ring.h"

#include <stdbool.h>

struct merge;

struct merge *merge_new(size_t cpu_count);
void merge_free(struct merge *merge);

/* Takes the batch, which follows the CPU's earlier ones. */
void merge_add(struct merge *merge, size_t cpu, struct batch *batch);

/* The earliest event, which stays valid until it is popped; NULL if there is none. */
const struct event_header *merge_first(const struct merge *merge, size_t *size);
void merge_pop(struct merge *merge);

/* Every event that is left, CPU by CPU. */
void merge_visit(const struct merge *merge, event_visitor visit, void *context);

size_t merge_bytes(const struct merge *merge);
