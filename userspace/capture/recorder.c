#include "capture/recorder.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "capture/counters.h"
#include "capture/standby.h"

#include <stdatomic.h>

static void on_unwalked(void *context, const char *text, const char *path)
{
	sequencer_warn(&((struct recorder *)context)->sequencer, text, path);
}

static void on_warning(void *context, const char *text)
{
	sequencer_warn(&((struct recorder *)context)->sequencer, text, "");
}

static void on_trigger(void *context, const char *cause)
{
	struct recorder *recorder = context;

	triggers_fire(&recorder->sequencer.triggers, &recorder->host, cause);
}

static void on_change(void *context, const struct target_change *change)
{
	struct recorder *recorder = context;
	LOCK_SCOPE(&recorder->lock);

	if (atomic_exchange(&recorder->wakes_at_change, false) ||
	    (recorder->is_eager && !recorder->changes.count))
		mode_wake(&recorder->host);
	/* The others want only to know who the targets are. */
	if (recorder->is_eager || change->kind == CHANGE_PROCESS || change->kind == CHANGE_EXIT)
		vec_push(&recorder->changes, target_change_copy(change));
}

static void on_event(void *context, const struct event_header *event, size_t size)
{
	sequencer_decode(&((struct recorder *)context)->sequencer, event, size);
}

static size_t stack_offset(UNUSED void *context, const struct event_header *event)
{
	const struct mode_ops *ops = event->mode < MODE_COUNT ? mode_ops(event->mode) : NULL;

	if (event->mode == EVENT_MODE_CORE && event->kind == CORE_CRASH)
		return sizeof(struct event_crash);
	return ops && ops->stack_offset ? ops->stack_offset(event) : SIZE_MAX;
}

void recorder_init(struct recorder *recorder, struct capture *capture)
{
	*recorder = (struct recorder){
		.capture = capture,
		.notifier = { on_warning, recorder },
		.host = { .options = capture->request.options,
			  .target = &capture->request.target,
			  .notifier = &recorder->notifier,
			  .gaps = &capture->gaps,
			  .trigger = on_trigger,
			  .context = recorder,
			  .wakeup = capture->wakeup,
			  .wakes_at_change = &recorder->wakes_at_change,
			  .offloads = offloads_new(capture->wakeup) },
		.sequencer = { .capture = capture,
			       .host = &recorder->host,
			       .modes = recorder->modes,
			       .files = { .capture = capture,
					  .wakeup = capture->sequencer_wakeup,
					  .handle = -1 },
			       .tick_ns = TICK_NS,
			       .wakeup = capture->sequencer_wakeup,
			       .end_ns = UINT64_MAX },
		.lock = PTHREAD_MUTEX_INITIALIZER,
	};
}

void recorder_close(struct recorder *recorder)
{
	struct pipeline *pipeline = recorder->host.pipeline;

	recorder_detach(recorder);
	sequencer_join(&recorder->sequencer);
	if (pipeline)
		pipeline_stop(pipeline);
	recorder->host.is_closing = true;
	offloads_free(recorder->host.offloads);
	if (pipeline)
		pipeline_flush_posts(pipeline);
	foreach_mode(mode, recorder->modes)
		mode->ops->destroy(mode->state);
	triggers_close(&recorder->sequencer.triggers);
	vec_foreach(change, &recorder->changes)
		target_change_release(change);
	vec_free(&recorder->changes);
	pipeline_free(pipeline);
	files_close(&recorder->sequencer.files);
}

static int open_pipeline(struct recorder *recorder, struct core_object *preloaded,
			 struct error *error)
{
	const struct capture_request *request = &recorder->capture->request;
	const struct capture_options *options = request->options;
	struct pipeline_config config = { .target = &request->target,
					  .store = request->store,
					  .preloaded = preloaded,
					  .rings.start_shared =
						  !options->ring_size && !request->target.all,
					  .client = request->client,
					  .notifier = &recorder->notifier,
					  .workers = options->workers,
					  .symbols = options->symbols,
					  .wakeup = recorder->sequencer.wakeup,
					  .unwalked = on_unwalked,
					  .changed = on_change,
					  .decode = on_event,
					  .context = recorder };
	bool has_stacks = options->trigger.crash;

	foreach_mode_in(mode, options->modes) {
		struct mode_needs needs = mode_ops(mode)->needs(options);

		config.rings.size = MAX(config.rings.size, needs.ring_size);
		config.rings.start_shared &= needs.can_share_ring;
		config.pace = MAX(config.pace, needs.pace);
		has_stacks |= needs.has_stacks;
	}
	config.rings.size = options->ring_size ?: config.rings.size;
	config.stack_offset = has_stacks ? stack_offset : NULL;
	recorder->is_eager = config.pace == WATCH_EAGER;
	if (config.pace == WATCH_SPARSE)
		recorder->sequencer.tick_ns = SPARSE_TICK_NS;
	return pipeline_new(&config, &recorder->host.pipeline, error);
}

static int create_mode(struct recorder *recorder, struct loaded_mode *slot,
		       const struct mode_ops *ops, struct error *error)
{
	int r = ops->create(&recorder->host, &slot->state, error);

	slot->ops = r < 0 ? NULL : ops;
	return r;
}

/* Returns the modes that could be loaded. */
static int create_modes(struct recorder *recorder, struct error *error)
{
	uint32_t wanted = recorder->host.options->modes;

	foreach_mode_in(mode, recorder->host.options->modes) {
		int r = create_mode(recorder, &recorder->modes[1 + mode], mode_ops(mode), error);

		if (r == -ENODEV && wanted != MODE_BIT(mode)) {
			notify(&recorder->notifier, "going on without %s mode: %s", mode_name(mode),
			       error->text);
			wanted &= ~MODE_BIT(mode);
		} else if (r < 0) {
			return r;
		}
	}
	return create_mode(recorder, recorder->modes, &counters_ops, error)
		       ?: triggers_watch_crashes(&recorder->sequencer.triggers, &recorder->host, error)
		       ?: (int)wanted;
}

int recorder_open(struct recorder *recorder, struct error *error)
{
	const struct capture_request *request = &recorder->capture->request;
	struct preloaded preloaded = standby_take(request->standby, &request->target);
	struct files *files = &recorder->sequencer.files;
	int r;

	recorder->host.preloaded = preloaded.by_mode;
	r = open_pipeline(recorder, &preloaded.core, error) ?: create_modes(recorder, error);
	recorder->host.preloaded = NULL;
	preloaded_clear(&preloaded);
	if (r >= 0)
		r = files_open(files, r, error);
	if (r < 0)
		return r;
	recorder->host.writer = files->writer;
	return pipeline_start(recorder->host.pipeline, files->writer, error);
}

static void tell_changes(struct recorder *recorder)
{
	AUTO_VEC change_list changes = { 0 };

	pthread_mutex_lock(&recorder->lock);
	changes = recorder->changes;
	recorder->changes = (change_list){ 0 };
	pthread_mutex_unlock(&recorder->lock);
	vec_foreach(change, &changes) {
		foreach_mode(mode, recorder->modes)
			if (mode->ops->changed)
				mode->ops->changed(mode->state, change);
		target_change_release(change);
	}
}

void recorder_maintain(struct recorder *recorder)
{
	tell_changes(recorder);
	offloads_complete(recorder->host.offloads);
	foreach_mode(mode, recorder->modes)
		if (mode->is_attached && mode != recorder->unfinished && mode->ops->maintain)
			mode->ops->maintain(mode->state);
}

/* Goes on from the mode that was not through the last time. */
static int prepare_or_attach(struct recorder *recorder, bool attaches, struct error *error)
{
	recorder_maintain(recorder);
	foreach_mode(mode, recorder->modes) {
		int (*step)(void *, struct error *) =
			attaches ? mode->ops->attach : mode->ops->prepare;
		int r;

		if (!step || (recorder->unfinished && mode < recorder->unfinished))
			continue;
		mode->is_attached = attaches;
		r = step(mode->state, error);
		recorder->unfinished = r == -EINPROGRESS ? mode : NULL;
		if (r < 0)
			return r;
	}
	return 0;
}

int recorder_prepare(struct recorder *recorder, struct error *error)
{
	return prepare_or_attach(recorder, false, error);
}

int recorder_attach(struct recorder *recorder, struct error *error)
{
	return prepare_or_attach(recorder, true, error);
}

void recorder_detach(struct recorder *recorder)
{
	foreach_mode(mode, recorder->modes) {
		if (mode->is_attached)
			mode->ops->detach(mode->state);
		mode->is_attached = false;
	}
	recorder->unfinished = NULL;
}

void recorder_catch_up(struct recorder *recorder)
{
	foreach_mode(mode, recorder->modes)
		if (mode->is_attached && mode->ops->catch_up)
			mode->ops->catch_up(mode->state);
}

bool recorder_in_flight(struct recorder *recorder)
{
	foreach_mode(mode, recorder->modes)
		if (mode->is_attached && mode->ops->in_flight && mode->ops->in_flight(mode->state))
			return true;
	return false;
}

void recorder_finish(struct recorder *recorder)
{
	/* The modes hear of a target's last moments while they still know its probes. */
	if (recorder->is_eager)
		pipeline_catch_up(recorder->host.pipeline);
	tell_changes(recorder);
	/* Taking probes out can last a second, which would dilute every rate. */
	recorder->sequencer.end_ns = clock_now();
	recorder_detach(recorder);
	triggers_close(&recorder->sequencer.triggers);
	sequencer_finish(&recorder->sequencer);
}
