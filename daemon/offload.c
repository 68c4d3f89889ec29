#include "daemon/offload.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"

#define EXIT_WAIT_NS (2 * NS_PER_SEC)

struct task {
	void (*work)(void *), (*done)(void *);
	void *context;
	pthread_t thread;
	int wakeup;
	sd_event_source *source, *exit_source;
};

static void task_free(struct task *task)
{
	sd_event_source_disable_unref(task->source);
	sd_event_source_disable_unref(task->exit_source);
	closep(&task->wakeup);
	free(task);
}

static void *run(void *argument)
{
	struct task *task = argument;

	task->work(task->context);
	wakeup_signal(task->wakeup);
	return NULL;
}

static int on_done(UNUSED sd_event_source *source, UNUSED int fd, UNUSED uint32_t events,
		   void *userdata)
{
	struct task *task = userdata;

	pthread_join(task->thread, NULL);
	task->done(task->context);
	task_free(task);
	return 0;
}

static int on_loop_exit(UNUSED sd_event_source *source, void *userdata)
{
	struct timespec deadline = clock_timespec(clock_read(CLOCK_REALTIME) + EXIT_WAIT_NS);
	struct task *task = userdata;

	if (pthread_timedjoin_np(task->thread, NULL, &deadline) == 0) {
		task->done(task->context);
		task_free(task);
	}
	return 0;
}

int offload(sd_event *loop, void (*work)(void *), void (*done)(void *), void *context)
{
	struct task *task = xmalloc(sizeof(*task));
	int r;

	*task = (struct task){ .work = work, .done = done, .context = context };
	r = task->wakeup = wakeup_new();
	if (r >= 0)
		r = sd_event_add_io(loop, &task->source, task->wakeup, EPOLLIN, on_done, task);
	if (r >= 0)
		r = sd_event_add_exit(loop, &task->exit_source, on_loop_exit, task);
	if (r >= 0)
		r = thread_start(&task->thread, "offload", run, task);
	if (r < 0)
		task_free(task);
	return r;
}
