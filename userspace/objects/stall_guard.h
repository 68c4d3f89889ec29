/* Reading from a file system that may never answer, at the cost of one thread if it does not. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#define STALL_SECONDS 3

/*
 * Calls `run` on a new thread and waits for it. -ETIMEDOUT once that thread has made no progress
 * for STALL_SECONDS: it is then left behind, so `run` must hold references to all that it uses.
 * After any other failure `run` has not been called.
 */
int run_unless_stalled(void *(*run)(void *context), void *context);

/* A lock that another loader may hold for long. False once `*give_up` is set. */
bool lock_without_stalling(pthread_mutex_t *lock, const _Atomic bool *give_up);
