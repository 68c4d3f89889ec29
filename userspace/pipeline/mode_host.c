#include "pipeline/mode_host.h"

#include "base/alloc.h"
#include "base/io.h"
#include "base/thread.h"
#include "base/work_queue.h"

#define OFFLOAD_THREADS 4

struct offload {
	struct offloads *all;
	void (*work)(void *context), (*done)(void *context);
	void *context;
};

typedef VEC(struct offload *) offload_list;

struct offloads {
	struct work_queue *queue;
	int wakeup;
	size_t incomplete;
	pthread_mutex_t lock;
	offload_list returned;
};

void mode_post(const struct mode_host *host, void (*run)(void *context), void *context)
{
	pipeline_post(host->pipeline, run, context);
}

void mode_wake(const struct mode_host *host)
{
	wakeup_signal(host->wakeup);
}

void mode_wake_at_change(const struct mode_host *host)
{
	*host->wakes_at_change = true;
}

static void run_offload(void *context)
{
	struct offload *offload = context;
	struct offloads *all = offload->all;

	offload->work(offload->context);
	LOCK_SCOPE(&all->lock);
	vec_push(&all->returned, offload);
	wakeup_signal(all->wakeup);
}

void mode_offload(const struct mode_host *host, void (*work)(void *context),
		  void (*done)(void *context), void *context)
{
	struct offload *offload = xmalloc(sizeof(*offload));

	*offload = (struct offload){ host->offloads, work, done, context };
	host->offloads->incomplete++;
	if (work_queue_add(host->offloads->queue, run_offload, offload) < 0)
		run_offload(offload);
}

struct offloads *offloads_new(int wakeup)
{
	struct offloads *offloads = xmalloc(sizeof(*offloads));

	*offloads = (struct offloads){
		.queue = work_queue_new("tracectl-task", OFFLOAD_THREADS, WORK_DEEP),
		.wakeup = wakeup,
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
	return offloads;
}

void offloads_complete(struct offloads *offloads)
{
	AUTO_VEC offload_list returned = { 0 };

	pthread_mutex_lock(&offloads->lock);
	returned = offloads->returned;
	offloads->returned = (offload_list){ 0 };
	pthread_mutex_unlock(&offloads->lock);
	vec_foreach(offload, &returned) {
		offloads->incomplete--;
		(*offload)->done((*offload)->context);
		free(*offload);
	}
}

void offloads_free(struct offloads *offloads)
{
	do {
		work_queue_wait(offloads->queue);
		offloads_complete(offloads);
	} while (offloads->incomplete);
	work_queue_free(offloads->queue);
	free(offloads);
}
