#include "capture/sequencer.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"

#define EVENTS_PER_TURN 512
/* A flush or a rotation waits this long for names, and a flush for events, and then goes ahead. */
#define LATENESS_MAX_NS (10 * NS_PER_MS)
#define DISK_WAIT_NS (2 * NS_PER_MS)
/* How long an action or the end lets a slow disk hold it, before events are lost instead. */
#define DISK_PATIENCE_NS (2 * NS_PER_SEC)
#define NOTICES_MAX 1000
/* More than an event and its new definitions take on average. */
#define BYTES_PER_EVENT 64

/* So that a notice from the sequencer itself stands right beside the event that caused it. */
static __thread const struct sequencer *running_here;

struct request {
	struct sequencer *sequencer;
	uint64_t time_ns;
	struct action action;
	char *notice, *object;
};

static void post(struct sequencer *sequencer, void (*run)(void *request), struct request request)
{
	request.sequencer = sequencer;
	request.time_ns = clock_now();
	mode_post(sequencer->host, run, xmemdup(&request, sizeof(request)));
}

static void reach(struct sequencer *sequencer, uint64_t time_ns)
{
	sequencer->time_ns = MAX(sequencer->time_ns, MIN(time_ns, sequencer->end_ns));
}

static void write_notice(struct sequencer *sequencer, const char *text, const char *object)
{
	struct trace_event event = { .kind = TRACE_NOTICE,
				     .time_ns = sequencer->time_ns,
				     .notice = { .text = text, .object = object } };

	if (running_here == sequencer)
		trace_write(sequencer->files.writer, &event, *object ? TRACE_PINNED : TRACE_QUEUED);
}

static void run_notice(void *context)
{
	AUTO_FREE struct request *request = context;

	write_notice(request->sequencer, request->notice, request->object);
	free(request->notice);
	free(request->object);
}

void sequencer_warn(struct sequencer *sequencer, const char *text, const char *object)
{
	unsigned int count = ++sequencer->notice_count;

	if (count > NOTICES_MAX)
		return;
	if (count == NOTICES_MAX) {
		text = "there are too many warnings; the rest are left out";
		object = "";
	}
	mailbox_warn(sequencer->capture, text);
	if (running_here == sequencer)
		write_notice(sequencer, text, object);
	else
		post(sequencer, run_notice,
		     (struct request){ .notice = xstrdup(text), .object = xstrdup(object) });
}

void sequencer_decode(struct sequencer *sequencer, const struct event_header *event, size_t size)
{
	const struct loaded_mode *mode = &sequencer->modes[(event->mode + 1) % MODE_SLOTS];

	sequencer->time_ns = MAX(sequencer->time_ns, event->time_ns);
	if (event->mode == EVENT_MODE_CORE && event->kind == CORE_CRASH)
		triggers_decode_crash(&sequencer->triggers, sequencer->host, event, size);
	else if (event->mode < EVENT_MODE_COUNT && mode->ops)
		mode->ops->decode(mode->state, event, size);
}

static void publish_progress(struct sequencer *sequencer)
{
	struct capture *capture = sequencer->capture;
	uint64_t bytes = trace_writer_total_size(sequencer->files.writer);
	_Atomic int64_t *disk_left = capture->request.disk_left;
	struct trace_counts counts;

	if (disk_left)
		*disk_left -= (int64_t)(bytes - sequencer->published_bytes);
	sequencer->published_bytes = bytes;
	trace_writer_counts(sequencer->files.writer, &counts);
	mailbox_set_progress(capture, &counts, bytes,
			     pipeline_process_count(sequencer->host->pipeline));
}

static void summarize(struct sequencer *sequencer, enum mode_summary why)
{
	foreach_mode(mode, sequencer->modes)
		if (mode->ops->summarize)
			mode->ops->summarize(mode->state, why, sequencer->time_ns);
}

static void summarize_snapshot(void *context)
{
	summarize(context, SUMMARY_SNAPSHOT);
}

static void summarize_rotation(void *context)
{
	struct sequencer *sequencer = context;

	summarize(sequencer, SUMMARY_ROTATE);
	/* The limit is for each file, or a capture that runs for weeks would fall silent. */
	sequencer->notice_count = 0;
}

static void take_snapshot(struct sequencer *sequencer, const struct action *action)
{
	files_snapshot(&sequencer->files, action, sequencer->time_ns, summarize_snapshot,
		       sequencer);
}

static void run_action(void *context)
{
	AUTO_FREE struct request *request = context;
	struct sequencer *sequencer = request->sequencer;
	CLEANUP(action_release) struct action action = request->action;
	bool pauses = action.kind == CAPTURE_PAUSE;

	if (running_here != sequencer) {
		mailbox_answer(sequencer->capture, action.cookie, sequencer->result,
			       &sequencer->failure);
		return;
	}
	reach(sequencer, request->time_ns);
	pipeline_settle(sequencer->host->pipeline, sequencer->time_ns);
	publish_progress(sequencer);
	if (action.kind == CAPTURE_FLUSH) {
		files_flush(&sequencer->files, &action, sequencer->time_ns);
	} else if (action.kind == CAPTURE_SNAPSHOT) {
		take_snapshot(sequencer, &action);
	} else {
		if (pauses != sequencer->is_paused)
			write_notice(sequencer, pauses ? TRACE_NOTICE_PAUSED : TRACE_NOTICE_RESUMED,
				     "");
		sequencer->is_paused = pauses;
		mailbox_answer(sequencer->capture, action.cookie, 0, NULL);
	}
}

void sequencer_act(struct sequencer *sequencer, struct action *action)
{
	post(sequencer, run_action, (struct request){ .action = *action });
	*action = (struct action){ .dir = -1 };
}

static void run_finish(void *context)
{
	AUTO_FREE struct request *request = context;

	reach(request->sequencer, request->time_ns);
	request->sequencer->is_finishing = true;
}

void sequencer_finish(struct sequencer *sequencer)
{
	post(sequencer, run_finish, (struct request){ 0 });
}

/* Shows a little of what followed the cause, but never so much that the queue could wrap. */
static void take_triggered_snapshot(struct sequencer *sequencer, uint64_t until_ns)
{
	const struct flush_options *queue = &sequencer->host->options->flush;
	uint64_t room = MIN(queue->buffer_size * (queue->buffer_max - 1) / BYTES_PER_EVENT / 4,
			    EVENTS_PER_TURN);

	while (room-- && pipeline_decode_next(sequencer->host->pipeline, until_ns))
		;
	take_snapshot(sequencer, NULL);
	sequencer->triggers.pending = false;
}

/* Events wait in memory for a slow disk, but not for long while somebody waits for them. */
static bool must_wait_for_disk(struct sequencer *sequencer)
{
	if (!trace_writer_congested(sequencer->files.writer)) {
		sequencer->congested_since_ns = 0;
		return false;
	}
	if (!sequencer->congested_since_ns || !pipeline_has_posts(sequencer->host->pipeline))
		sequencer->congested_since_ns = clock_now();
	return clock_now() < sequencer->congested_since_ns + DISK_PATIENCE_NS;
}

/* Decodes some of what is before `until_ns`, and returns when there will be more to decode. */
static uint64_t decode_some(struct sequencer *sequencer, uint64_t until_ns)
{
	for (int i = 0; i < EVENTS_PER_TURN; i++) {
		if (i % 16 == 0 && must_wait_for_disk(sequencer))
			return clock_now() + DISK_WAIT_NS;
		if (!pipeline_decode_next(sequencer->host->pipeline, until_ns)) {
			reach(sequencer, until_ns);
			return UINT64_MAX;
		}
		if (sequencer->triggers.pending)
			take_triggered_snapshot(sequencer, until_ns);
	}
	return 0;
}

static void tick(struct sequencer *sequencer)
{
	pipeline_settle(sequencer->host->pipeline, sequencer->time_ns);
	foreach_mode(mode, sequencer->modes)
		if (!sequencer->is_paused && mode->ops->tick)
			mode->ops->tick(mode->state, sequencer->time_ns);
	pipeline_forget(sequencer->host->pipeline, sequencer->time_ns);
	if (sequencer->triggers.pending)
		take_triggered_snapshot(sequencer, sequencer->time_ns);
}

/* A slow one comes early to share the wake-ups of a flush, which are most of what it costs. */
static bool is_tick_due(const struct sequencer *sequencer, uint64_t clock_ns)
{
	if (clock_ns >= trace_writer_flush_due(sequencer->files.writer))
		clock_ns += sequencer->tick_ns - TICK_NS;
	return clock_ns >= sequencer->next_tick_ns;
}

static uint64_t rotation_time(const struct sequencer *sequencer)
{
	uint64_t due_ns = files_rotation_time(&sequencer->files, sequencer->time_ns);

	return due_ns < sequencer->last_rotation_ns ? due_ns : UINT64_MAX;
}

/* Does what can be done now, and sets when to come back. */
static int take_turn(struct sequencer *sequencer, uint64_t *again_ns, struct error *error)
{
	struct pipeline *pipeline = sequencer->host->pipeline;
	struct files *files = &sequencer->files;
	uint64_t rotation_ns = rotation_time(sequencer), clock_ns;
	uint64_t timer_ns = MIN(sequencer->next_tick_ns, trace_writer_flush_due(files->writer));
	struct pipeline_progress progress = pipeline_advance(pipeline, MIN(timer_ns, rotation_ns));
	uint64_t more_ns = decode_some(sequencer, MIN(progress.ready_ns, rotation_ns));
	bool has_more_names = pipeline_write_names(pipeline), rotates;
	int r = 0;

	/* The timers go by the decoded events and their names, unless those are too far behind. */
	clock_ns = clock_now() - LATENESS_MAX_NS;
	if (!trace_writer_open_tickets(files->writer))
		clock_ns = MAX(clock_ns, sequencer->time_ns);
	if (sequencer->time_ns >= rotation_ns)
		timer_ns = MIN(timer_ns, rotation_ns);
	rotates = MIN(clock_ns, sequencer->time_ns) >= rotation_ns;
	*again_ns = has_more_names || clock_ns >= timer_ns
			    ? 0
			    : MIN(MIN(more_ns, progress.again_ns), timer_ns + LATENESS_MAX_NS);

	if (rotates || is_tick_due(sequencer, clock_ns)) {
		sequencer->next_tick_ns = clock_ns + sequencer->tick_ns;
		tick(sequencer);
	}
	if (rotates)
		r = files_rotate(files, sequencer->time_ns, summarize_rotation, sequencer, error);
	publish_progress(sequencer);
	return r ?: files_tick(files, clock_ns, error);
}

/* The events are on the disk while their names are awaited, and notices may still join them. */
static int finish(struct sequencer *sequencer, struct error *error)
{
	struct pipeline *pipeline = sequencer->host->pipeline;
	struct trace_writer *writer = sequencer->files.writer;

	pipeline_settle(pipeline, sequencer->time_ns);
	triggers_sum_up(&sequencer->triggers, sequencer->host);
	summarize(sequencer, SUMMARY_FINAL);
	if (trace_writer_open_tickets(writer))
		trace_writer_flush(writer, sequencer->time_ns, (struct trace_done){ 0 });
	while (trace_writer_open_tickets(writer) && !sequencer->is_abandoned) {
		uint64_t again_ns = pipeline_write_names(pipeline) ? 0 : UINT64_MAX;

		if (trace_writer_open_tickets(writer))
			wakeup_wait(sequencer->wakeup, again_ns);
	}
	pipeline_flush_posts(pipeline);
	return files_finish(&sequencer->files, sequencer->time_ns, error);
}

static void *run(void *context)
{
	struct sequencer *sequencer = context;
	uint64_t again_ns = 0;
	int r = 0;

	running_here = sequencer;
	while (r == 0 && !sequencer->is_finishing) {
		if (again_ns)
			wakeup_wait(sequencer->wakeup, again_ns);
		r = sequencer->is_abandoned
			    ? error_set(&sequencer->failure, ECANCELED, "the capture has failed")
			    : take_turn(sequencer, &again_ns, &sequencer->failure);
	}
	sequencer->result = r ?: finish(sequencer, &sequencer->failure);
	publish_progress(sequencer);
	sequencer->has_ended = true;
	wakeup_signal(sequencer->capture->wakeup);
	return NULL;
}

int sequencer_start(struct sequencer *sequencer, struct error *error)
{
	int r;

	sequencer->time_ns = sequencer->files.started_ns;
	sequencer->next_tick_ns = sequencer->time_ns;
	publish_progress(sequencer);
	r = thread_start(&sequencer->thread, "tracectl-seq", run, sequencer);
	sequencer->is_started = r == 0;
	return r < 0 ? error_set(error, r, "cannot start a thread: %m; raise the limit on tasks")
		     : 0;
}

void sequencer_join(struct sequencer *sequencer)
{
	if (!sequencer->is_started)
		return;
	sequencer->is_abandoned = true;
	wakeup_signal(sequencer->wakeup);
	pthread_join(sequencer->thread, NULL);
	sequencer->is_started = false;
}
