#include "pipeline/wake_timer.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/thread.h"

struct wake_timer {
	const struct mode_host *host;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	uint64_t time_ns; /* 0: none */
	bool is_closing;
};

static void *run(void *context)
{
	struct wake_timer *timer = context;
	LOCK_SCOPE(&timer->lock);

	thread_raise_priority();
	while (!timer->is_closing) {
		if (!timer->time_ns) {
			pthread_cond_wait(&timer->changed, &timer->lock);
		} else if (clock_now() < timer->time_ns) {
			thread_wait_until(&timer->changed, &timer->lock, timer->time_ns);
		} else {
			timer->time_ns = 0;
			mode_wake(timer->host);
		}
	}
	return NULL;
}

int wake_timer_new(const struct mode_host *host, struct wake_timer **out, struct error *error)
{
	AUTO_FREE struct wake_timer *timer = xmalloc(sizeof(*timer));
	int result;

	*timer = (struct wake_timer){ .host = host,
				      .lock = PTHREAD_MUTEX_INITIALIZER,
				      .changed = PTHREAD_COND_INITIALIZER };
	result = thread_start_shallow(&timer->thread, "tracectl-timer", run, timer);
	if (result < 0)
		return error_set(error, result,
				 "cannot start a thread: %m; raise the limit on tasks");
	*out = TAKE(timer);
	return 0;
}

void wake_timer_set(struct wake_timer *timer, uint64_t time_ns)
{
	LOCK_SCOPE(&timer->lock);

	if (!timer->time_ns || time_ns < timer->time_ns)
		pthread_cond_signal(&timer->changed);
	timer->time_ns = time_ns;
}

void wake_timer_free(struct wake_timer *timer)
{
	if (!timer)
		return;
	pthread_mutex_lock(&timer->lock);
	timer->is_closing = true;
	pthread_cond_signal(&timer->changed);
	pthread_mutex_unlock(&timer->lock);
	pthread_join(timer->thread, NULL);
	free(timer);
}
