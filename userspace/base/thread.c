#include "base/thread.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/macros.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define PROMPT_NICE (-15)
#define SHALLOW_STACK_SIZE (1 << 20)

static int start(pthread_t *thread, const pthread_attr_t *attributes, const char *name,
		 void *(*run)(void *), void *argument)
{
	sigset_t all, old;
	int r;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	r = pthread_create(thread, attributes, run, argument);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (r == 0)
		pthread_setname_np(*thread, name);
	return -r;
}

int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
	return start(thread, NULL, name, run, argument);
}

int thread_start_shallow(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
	CLEANUP(pthread_attr_destroy) pthread_attr_t attributes;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, SHALLOW_STACK_SIZE);
	return start(thread, &attributes, name, run, argument);
}

void thread_raise_priority(void)
{
	setpriority(PRIO_PROCESS, gettid(), PROMPT_NICE);
}

void thread_reset_priority(void)
{
	setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, getpid()));
}

bool thread_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline_ns)
{
	uint64_t left_ns = deadline_ns - MIN(deadline_ns, clock_now());
	struct timespec deadline =
		clock_timespec(clock_read(CLOCK_MONOTONIC) + MIN(left_ns, INT64_MAX));

	return pthread_cond_clockwait(condition, mutex, CLOCK_MONOTONIC, &deadline) == 0;
}
