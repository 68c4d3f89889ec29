/* Starting threads, and holding a lock to the end of a scope. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* The thread has a name and takes no signals: those are for the program's own loop. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* The same with a small stack, for one that demangles nothing. Stacks count against `ulimit -d`. */
int thread_start_shallow(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* For a thread that must answer the kernel promptly. Does nothing without CAP_SYS_NICE. */
void thread_raise_priority(void);

/* Gives this thread the program's own priority, in place of that of the thread that started it. */
void thread_reset_priority(void);

/* pthread_cond_wait(), but false once clock_now() has reached the deadline. */
bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline_ns);

static inline void mutex_unlockp(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): it is a declaration */
#define LOCK_SCOPE(mutex)                                                          \
	__attribute__((cleanup(mutex_unlockp), unused)) pthread_mutex_t *locked_ = \
		(pthread_mutex_lock(mutex), (mutex))
/* NOLINTEND(bugprone-macro-parentheses) */
