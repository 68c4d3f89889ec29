/*
 * Runs a BPF task iterator that writes to the rings. Its program may ask for a break, as when its
 * ring is filling up; the round then goes on from the same task.
 */
#pragma once

#include "pipeline/pipeline.h"

struct bpf_link;

/* A descriptor for one round, which the caller closes, or a negative errno. */
int task_iterator_begin(const struct bpf_link *link);

/* 0 once it is over, -EAGAIN at a break, or another error. */
int task_iterator_continue(int round);

/* To its end, emptying the rings at each break. */
int task_iterator_finish(int round, struct pipeline *pipeline);
