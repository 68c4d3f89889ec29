#include "capture/recorder.h"

#include "base/clock.h"

#define TICK_NS (100 * NS_PER_MS)
#define SPARSE_TICK_NS (500 * NS_PER_MS)
#define SPARSE_FREQUENCY 20
/* An event gets its time a little before it reaches its ring, so the newest wait for stragglers. */
#define STRAGGLER_NS (2 * NS_PER_MS)
/* After this many events the writer has its turn, and after this long the rest of the capture. */
#define EVENTS_PER_TURN 512
#define SLICE_NS (10 * NS_PER_MS)
#define DISK_WAIT_MS 2
/* How long a caller that must catch up lets a slow disk hold it, before events are lost instead. */
#define DISK_PATIENCE_NS (2 * NS_PER_SEC)
#define NOTICES_MAX 1000
/* More than an event and its new definitions take on average. */
#define BYTES_PER_EVENT 64

#define foreach_mode(mode, recorder)                       \
	for (int(mode) = 0; (mode) < MODE_COUNT; (mode)++) \
		if ((recorder)->modes[mode])

void recorder_mark(struct recorder *recorder, const char *text)
{
	struct trace_event event = { .kind = TRACE_NOTICE,
				     .time_ns = recorder->time_ns,
				     .notice.text = text };

	if (recorder->files.writer)
		trace_write(recorder->files.writer, &event, TRACE_QUEUED);
}

static void on_warning(void *context, const char *text)
{
	struct recorder *recorder = context;

	if (++recorder->notice_count > NOTICES_MAX)
		return;
	if (recorder->notice_count == NOTICES_MAX)
		text = "there are too many warnings; the rest are left out";
	mailbox_warn(recorder->capture, text);
	recorder_mark(recorder, text);
}

static void on_trigger(void *context, const char *cause)
{
	struct recorder *recorder = context;

	triggers_fire(&recorder->triggers, &recorder->host, cause);
}

static void on_change(void *context, const struct target_change *change)
{
	struct recorder *recorder = context;

	counters_changed(&recorder->counters, change);
	foreach_mode(mode, recorder)
		if (mode_ops(mode)->changed)
			mode_ops(mode)->changed(recorder->modes[mode], change);
}

static void on_event(void *context, const struct event_header *event, size_t size)
{
	struct recorder *recorder = context;

	recorder->time_ns = MAX(recorder->time_ns, event->time_ns);
	if (event->mode == EVENT_MODE_CORE && event->kind != CORE_CRASH)
		counters_decode(&recorder->counters, event, size);
	else if (event->mode == EVENT_MODE_CORE)
		triggers_decode_crash(&recorder->triggers, &recorder->host, event, size);
	else if (event->mode < MODE_COUNT && recorder->modes[event->mode])
		mode_ops(event->mode)->decode(recorder->modes[event->mode], event, size);
}

void recorder_init(struct recorder *recorder, struct capture *capture)
{
	*recorder = (struct recorder){ .capture = capture,
				       .files.capture = capture,
				       .end_ns = UINT64_MAX,
				       .counters.host = &recorder->host,
				       .notifier = { on_warning, recorder } };
	recorder->host = (struct mode_host){ .options = capture->request.options,
					     .target = &capture->request.target,
					     .notifier = &recorder->notifier,
					     .trigger = on_trigger,
					     .context = recorder,
					     .offloads = offloads_new(capture->wakeup) };
}

void recorder_close(struct recorder *recorder)
{
	recorder_detach(recorder);
	offloads_free(recorder->host.offloads);
	if (recorder->pipeline)
		pipeline_flush_posts(recorder->pipeline);
	foreach_mode(mode, recorder)
		mode_ops(mode)->destroy(TAKE(recorder->modes[mode]));
	triggers_close(&recorder->triggers);
	counters_close(&recorder->counters);
	pipeline_free(TAKE(recorder->pipeline));
	files_close(&recorder->files);
}

static enum watch_pace choose_pace(const struct capture_options *options)
{
	if (options->modes & (MODE_BIT(MODE_CALLS) | MODE_BIT(MODE_COVERAGE)))
		return WATCH_EAGER;
	/* Slow sampling alone, as on a fleet: nothing is gained by looking often. */
	if (options->modes == MODE_BIT(MODE_SAMPLING) && options->clock == SAMPLE_CLOCK_CPU &&
	    options->frequency <= SPARSE_FREQUENCY &&
	    (!options->flush.interval_ns || options->flush.interval_ns >= 2 * SPARSE_TICK_NS))
		return WATCH_SPARSE;
	return WATCH_STEADY;
}

static int open_pipeline(struct recorder *recorder, struct error *error)
{
	const struct capture_request *request = &recorder->capture->request;
	const struct capture_options *options = request->options;
	struct pipeline_config config = { .target = &request->target,
					  .client = request->client,
					  .notifier = &recorder->notifier,
					  .workers = options->workers,
					  .symbols = options->symbols,
					  .pace = choose_pace(options),
					  .wakeup = recorder->capture->wakeup,
					  .changed = on_change,
					  .decode = on_event,
					  .context = recorder };

	for (int mode = 0; mode < MODE_COUNT; mode++) {
		if (!(options->modes & MODE_BIT(mode)))
			continue;
		if (!mode_ops(mode))
			return error_set(error, ENOTSUP, "this build has no %s mode",
					 mode_name(mode));
		config.ring_size = MAX(config.ring_size, mode_ops(mode)->ring_size(options));
	}
	config.ring_size = options->ring_size ?: config.ring_size;
	recorder->tick_ns = config.pace == WATCH_SPARSE ? SPARSE_TICK_NS : TICK_NS;
	return pipeline_new(&config, &recorder->pipeline, error);
}

/* Returns the modes that could be loaded. */
static int create_modes(struct recorder *recorder, struct error *error)
{
	uint32_t wanted = recorder->host.options->modes;

	for (int mode = 0; mode < MODE_COUNT; mode++) {
		int r = wanted & MODE_BIT(mode)
				? mode_ops(mode)->create(&recorder->host, &recorder->modes[mode],
							 error)
				: 0;

		if (r == -ENODEV && wanted != MODE_BIT(mode)) {
			notify(&recorder->notifier, "going on without %s mode: %s", mode_name(mode),
			       error->text);
			wanted &= ~MODE_BIT(mode);
		} else if (r < 0) {
			return r;
		}
	}
	return triggers_watch_crashes(&recorder->triggers, &recorder->host, error) ?: (int)wanted;
}

static int see_through(struct recorder *recorder, int (*step)(void *, struct error *), void *mode,
		       struct error *error)
{
	int r;

	while ((r = step(mode, error)) == -EINPROGRESS) {
		usleep(1000);
		pipeline_collect(recorder->pipeline);
		offloads_complete(recorder->host.offloads);
	}
	return r;
}

int recorder_prepare(struct recorder *recorder, struct error *error)
{
	int r = open_pipeline(recorder, error);

	if (r < 0)
		return r;
	recorder->host.pipeline = recorder->pipeline;
	r = create_modes(recorder, error);
	if (r >= 0)
		r = files_open(&recorder->files, r, error);
	if (r < 0)
		return r;
	recorder->time_ns = recorder->files.started_ns;
	recorder->host.writer = recorder->files.writer;
	r = pipeline_start(recorder->pipeline, recorder->files.writer, error);
	if (r < 0)
		return r;
	recorder->time_ns = pipeline_collect(recorder->pipeline);
	foreach_mode(mode, recorder)
		if (r >= 0 && mode_ops(mode)->prepare)
			r = see_through(recorder, mode_ops(mode)->prepare, recorder->modes[mode],
					error);
	return MIN(r, 0);
}

int recorder_attach(struct recorder *recorder, struct error *error)
{
	foreach_mode(mode, recorder) {
		int r = see_through(recorder, mode_ops(mode)->attach, recorder->modes[mode], error);

		recorder->attached[mode] = true;
		if (r < 0) {
			recorder_detach(recorder);
			return r;
		}
	}
	counters_attach(&recorder->counters);
	return 0;
}

int recorder_begin(struct recorder *recorder, struct error *error)
{
	uint64_t start_ns = clock_now();
	int r = recorder_attach(recorder, error);

	/* A running target has events from the first probe on, but a command waits for the last. */
	if (recorder->host.target->command_path)
		start_ns = clock_now();
	recorder->time_ns = start_ns;
	files_start_later(&recorder->files, start_ns);
	return r;
}

void recorder_detach(struct recorder *recorder)
{
	counters_detach(&recorder->counters);
	foreach_mode(mode, recorder) {
		if (recorder->attached[mode])
			mode_ops(mode)->detach(recorder->modes[mode]);
		recorder->attached[mode] = false;
	}
}

static void summarize(struct recorder *recorder, enum mode_summary why)
{
	foreach_mode(mode, recorder)
		if (mode_ops(mode)->summarize)
			mode_ops(mode)->summarize(recorder->modes[mode], why, recorder->time_ns);
}

static void summarize_snapshot(void *context)
{
	summarize(context, SUMMARY_SNAPSHOT);
}

static void summarize_rotation(void *context)
{
	struct recorder *recorder = context;

	summarize(recorder, SUMMARY_ROTATE);
	/* The limit is for each file, or a capture that runs for weeks would fall silent. */
	recorder->notice_count = 0;
}

void recorder_snapshot(struct recorder *recorder, const struct action *action)
{
	files_snapshot(&recorder->files, action, recorder->time_ns, summarize_snapshot, recorder);
}

/*
 * Shows a little of what followed the cause, but never so much that the queue could wrap over it.
 */
static void take_triggered_snapshot(struct recorder *recorder, uint64_t until_ns)
{
	const struct flush_options *queue = &recorder->host.options->flush;
	uint64_t room = MIN(queue->buffer_size * (queue->buffer_max - 1) / BYTES_PER_EVENT / 4,
			    EVENTS_PER_TURN);

	while (room-- && pipeline_decode_next(recorder->pipeline, until_ns))
		;
	recorder_snapshot(recorder, NULL);
	recorder->triggers.pending = false;
}

/* Whether all before `until_ns` has now been decoded. */
static bool decode_some(struct recorder *recorder, uint64_t until_ns, bool heed_disk)
{
	for (int i = 0; i < EVENTS_PER_TURN; i++) {
		if (heed_disk && i % 16 == 0 && trace_writer_congested(recorder->files.writer))
			return false;
		if (!pipeline_decode_next(recorder->pipeline, until_ns)) {
			recorder->time_ns = MAX(recorder->time_ns, MIN(until_ns, recorder->end_ns));
			return true;
		}
		if (recorder->triggers.pending)
			take_triggered_snapshot(recorder, until_ns);
	}
	return false;
}

/* 1 once all before `until_ns` is decoded, or 0 if the slice is over or the disk is behind. */
static int decode(struct recorder *recorder, uint64_t until_ns, bool catch_up, struct error *error)
{
	uint64_t now = clock_now(), slice_end = now + SLICE_NS,
		 patience_end = now + DISK_PATIENCE_NS;

	for (;;) {
		bool done = decode_some(recorder, until_ns, now < patience_end);
		int r = files_tick(&recorder->files, recorder->time_ns, error);

		if (r < 0 || done)
			return r < 0 ? r : 1;
		now = clock_now();
		if (!trace_writer_congested(recorder->files.writer)) {
			patience_end = now + DISK_PATIENCE_NS;
			if (!catch_up && now > slice_end)
				return 0;
		} else if (!catch_up) {
			return 0;
		} else if (now < patience_end) {
			usleep(DISK_WAIT_MS * 1000);
		}
	}
}

static int do_what_is_due(struct recorder *recorder, struct error *error)
{
	pipeline_settle(recorder->pipeline, recorder->time_ns);
	foreach_mode(mode, recorder)
		if (recorder->attached[mode] && mode_ops(mode)->tick)
			mode_ops(mode)->tick(recorder->modes[mode], recorder->time_ns);
	counters_tick(&recorder->counters, recorder->time_ns);
	pipeline_forget(recorder->pipeline, recorder->time_ns);
	if (recorder->triggers.pending)
		take_triggered_snapshot(recorder, recorder->time_ns);
	if (!files_rotation_due(&recorder->files, recorder->time_ns))
		return 0;
	return files_rotate(&recorder->files, recorder->time_ns, summarize_rotation, recorder,
			    error);
}

/* Returns the time by which the kernel has emitted all that it was holding back. */
static uint64_t ask_for_the_rest(struct recorder *recorder)
{
	foreach_mode(mode, recorder) {
		if (recorder->attached[mode] && mode_ops(mode)->catch_up)
			mode_ops(mode)->catch_up(recorder->modes[mode]);
	}
	counters_catch_up(&recorder->counters);
	return clock_now();
}

int recorder_run(struct recorder *recorder, bool catch_up, struct error *error)
{
	uint64_t asked_ns = catch_up ? ask_for_the_rest(recorder) : clock_now(), until_ns, now;
	int done, r;

	do {
		until_ns = pipeline_collect(recorder->pipeline);
		done = decode(recorder, until_ns - (catch_up ? 0 : STRAGGLER_NS), catch_up, error);
		if (done < 0)
			return done;
	} while (catch_up && until_ns < asked_ns);

	offloads_complete(recorder->host.offloads);
	foreach_mode(mode, recorder)
		if (recorder->attached[mode] && mode_ops(mode)->maintain)
			mode_ops(mode)->maintain(recorder->modes[mode]);
	now = clock_now();
	if (now >= recorder->next_tick_ns) {
		recorder->next_tick_ns = now + recorder->tick_ns;
		r = do_what_is_due(recorder, error);
		if (r < 0)
			return r;
	} else if (catch_up) {
		pipeline_settle(recorder->pipeline, recorder->time_ns);
		return 0;
	} else if (done && recorder->woken && pipeline_has_events(recorder->pipeline)) {
		/* What we were woken for may be among the events that are held back. */
		return STRAGGLER_NS / NS_PER_MS + 1;
	}
	if (!done || until_ns < asked_ns)
		return trace_writer_congested(recorder->files.writer) ? DISK_WAIT_MS : 0;
	return howmany(recorder->next_tick_ns - now, NS_PER_MS);
}

bool recorder_in_flight(struct recorder *recorder)
{
	foreach_mode(mode, recorder)
		if (recorder->attached[mode] && mode_ops(mode)->in_flight &&
		    mode_ops(mode)->in_flight(recorder->modes[mode]))
			return true;
	return false;
}

int recorder_finish(struct recorder *recorder, struct error *error)
{
	int r;

	/* The modes hear of a target's last moments while they still know its probes. */
	pipeline_collect(recorder->pipeline);
	/* Taking probes out can last a second, which would dilute every rate. */
	recorder->end_ns = clock_now();
	recorder_detach(recorder);
	triggers_close(&recorder->triggers);
	/* No rotation now: it would only leave an empty file. */
	recorder->next_tick_ns = UINT64_MAX;
	r = recorder_run(recorder, true, error);
	if (r < 0)
		return r;
	triggers_sum_up(&recorder->triggers, &recorder->host);
	summarize(recorder, SUMMARY_FINAL);
	return files_finish(&recorder->files, recorder->time_ns, error);
}
