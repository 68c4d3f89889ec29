/*
 * Runs functions on other threads, starting them in the order in which they were added. Threads
 * start when there is work for them and end after a second without, so an idle queue has none.
 */
#pragma once

#include <stddef.h>

struct work_queue;

enum work_flags {
	WORK_PROMPT = 1 << 0, /* its threads have the priority of thread_raise_priority() */
	WORK_DEEP = 1 << 1,   /* they have full stacks, not those of thread_start_shallow() */
};

/* `name` is borrowed. */
struct work_queue *work_queue_new(const char *name, size_t max_threads, unsigned int flags);

/* Does not wait: work that was added still runs, and the last thread frees the queue. */
void work_queue_free(struct work_queue *queue);

/* For any thread. Fails, and adds nothing, only if the queue has no thread and can start none. */
int work_queue_add(struct work_queue *queue, void (*run)(void *context), void *context);

/* Waits until all work has returned. */
void work_queue_wait(struct work_queue *queue);

/* Raises or lowers the number of threads allowed, as when one of them is stuck in the kernel. */
void work_queue_resize(struct work_queue *queue, int change);
