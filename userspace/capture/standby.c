#include "capture/standby.h"

#include "base/alloc.h"
#include "base/thread.h"
#include "base/work_queue.h"
#include "modes/mode.h"

#include <malloc.h>

#define EVERY_MODE (MODE_BIT(MODE_COUNT) - 1)

struct standby {
	struct work_queue *queue;
	pthread_mutex_t lock; /* held while it loads */
	struct preloaded ready;
};

void preloaded_clear(struct preloaded *preloaded)
{
	foreach_mode_in(mode, EVERY_MODE)
		if (preloaded->by_mode[mode])
			mode_ops(mode)->unload(TAKE(preloaded->by_mode[mode]));
	core_object_close(&preloaded->core);
}

struct standby *standby_new(void)
{
	struct standby *standby = xmalloc(sizeof(*standby));

	*standby = (struct standby){ .queue = work_queue_new("tracectl-spare", 1, WORK_DEEP),
				     .lock = PTHREAD_MUTEX_INITIALIZER };
	return standby;
}

void standby_free(struct standby *standby)
{
	if (!standby)
		return;
	work_queue_wait(standby->queue);
	work_queue_free(standby->queue);
	preloaded_clear(&standby->ready);
	free(standby);
}

/* What fails is left for the next capture to load, and to report. */
static void load(void *context)
{
	struct standby *standby = context;
	struct preloaded *ready = &standby->ready;
	struct error error;
	LOCK_SCOPE(&standby->lock);

	if (ready->core.skeleton)
		return;
	if (core_object_preload(&ready->core, &error) < 0) {
		core_object_close(&ready->core);
		return;
	}
	foreach_mode_in(mode, EVERY_MODE)
		if (mode_ops(mode)->preload)
			ready->by_mode[mode] = mode_ops(mode)->preload(&ready->core);
	malloc_trim(0);
}

void standby_refill(struct standby *standby)
{
	if (standby)
		work_queue_add(standby->queue, load, standby);
}

struct preloaded standby_take(struct standby *standby, const struct target_spec *target)
{
	struct preloaded taken = { 0 };

	if (standby && target->pid_count) {
		LOCK_SCOPE(&standby->lock);

		taken = standby->ready;
		standby->ready = (struct preloaded){ 0 };
	}
	return taken;
}
