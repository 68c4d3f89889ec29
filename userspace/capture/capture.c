/* The state machine, on the capture's own thread. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "capture/recorder.h"
#include "pipeline/kernel_support.h"
#include "target/cgroup.h"
#include "target/target_map.h"

#include <malloc.h>
#include <poll.h>

#define CGROUP_CHECK_NS (250 * NS_PER_MS)
#define GRACE_STEP_MS 2

struct life {
	struct capture *capture;
	const struct capture_options *options;
	const struct target_spec *target;
	struct recorder recorder;
	enum capture_state state;
	struct capture_status progress;
	uint64_t active_since_ns; /* 0 unless attached */
	uint64_t active_ns;	  /* before that */
	uint64_t next_cgroup_check_ns;
	bool was_populated;
};

static void enter(struct life *life, enum capture_state state)
{
	life->state = state;
	mailbox_set_state(life->capture, state, NULL);
}

static void set_active(struct life *life, bool active)
{
	uint64_t now = clock_now();

	if (life->active_since_ns)
		life->active_ns += now - life->active_since_ns;
	life->active_since_ns = active ? now : 0;
}

static void publish_progress(struct life *life)
{
	struct capture_status *progress = &life->progress;
	const struct trace_writer *writer = life->recorder.files.writer;

	set_active(life, life->active_since_ns);
	progress->active_ns = life->active_ns;
	if (writer) {
		uint64_t bytes = trace_writer_total_size(writer);

		if (life->capture->request.disk_left)
			*life->capture->request.disk_left -= (int64_t)(bytes - progress->bytes);
		progress->bytes = bytes;
		trace_writer_counts(writer, &progress->counts);
		progress->processes = pipeline_process_count(life->recorder.pipeline);
	}
	mailbox_set_progress(life->capture, progress);
}

/* The first of the named processes that is still a target, or NULL. */
static const struct target_pid *remaining_pid(const struct life *life)
{
	for (size_t i = 0; i < life->target->pid_count; i++) {
		const struct target_pid *pid = &life->target->pids[i];

		if (!target_pid_exited(pid) &&
		    (life->state < CAPTURE_ACTIVE ||
		     pipeline_has_target(life->recorder.pipeline, pid->pid)))
			return pid;
	}
	return NULL;
}

/*
 * A container or unit ends with its last process. A plain cgroup may get more, and ends when
 * removed.
 */
static bool cgroup_ended(struct life *life)
{
	int populated;

	if (clock_now() < life->next_cgroup_check_ns)
		return false;
	life->next_cgroup_check_ns = clock_now() + CGROUP_CHECK_NS;
	populated = cgroup_is_populated(life->target->cgroup_fd);
	life->was_populated |= populated > 0;
	return populated == -ENOENT || populated == -ENODEV ||
	       (populated == 0 && life->was_populated && life->options->target != TARGET_CGROUP);
}

static bool should_stop(struct life *life)
{
	if (life->target->by_cgroup ? cgroup_ended(life)
				    : life->target->pid_count && !remaining_pid(life))
		life->progress.target_ended = true;
	return life->progress.target_ended || life->capture->stop_requested;
}

/* Until woken, the target ends, `timeout_ms` have passed or `deadline_ns` has come. */
static void sleep_until(struct life *life, int timeout_ms, uint64_t deadline_ns)
{
	const struct target_pid *pid = remaining_pid(life);
	struct pollfd fds[] = { { .fd = life->capture->wakeup, .events = POLLIN },
				{ .fd = pid ? pid->pidfd : -1, .events = POLLIN } };
	uint64_t now = clock_now();
	struct timespec timeout =
		clock_timespec(MIN(timeout_ms * NS_PER_MS, deadline_ns - MIN(now, deadline_ns)));

	if (life->target->pid_count && !pid)
		return;
	ppoll(fds, ARRAY_SIZE(fds), &timeout, NULL);
	life->recorder.woken = fds[0].revents;
	if (fds[0].revents)
		wakeup_clear(fds[0].fd);
}

static int wait_out_delay(struct life *life, struct error *error)
{
	uint64_t start_ns = clock_now() + life->options->delay_ns;

	if (!life->options->delay_ns)
		return 0;
	enter(life, CAPTURE_DELAYED);
	while (clock_now() < start_ns && !should_stop(life))
		sleep_until(life, 1000, start_ns);
	if (life->progress.target_ended)
		return error_set(error, ESRCH,
				 "the target ended before the --delay did; shorten it");
	return 0;
}

static int set_paused(struct life *life, bool paused, struct error *error)
{
	struct recorder *recorder = &life->recorder;
	int r;

	if (paused == (life->state == CAPTURE_PAUSED))
		return 0;
	if (paused)
		recorder_detach(recorder);
	r = recorder_run(recorder, true, error);
	if (r >= 0 && !paused)
		r = recorder_attach(recorder, error);
	if (r < 0)
		return r;
	recorder_mark(recorder, paused ? "paused" : "resumed");
	set_active(life, !paused);
	publish_progress(life);
	enter(life, paused ? CAPTURE_PAUSED : CAPTURE_ACTIVE);
	return 0;
}

static int act(struct life *life, const struct action *action, struct error *error)
{
	struct recorder *recorder = &life->recorder;
	bool pausing = action->kind == CAPTURE_PAUSE || action->kind == CAPTURE_RESUME;
	int r = pausing ? set_paused(life, action->kind == CAPTURE_PAUSE, error)
			: recorder_run(recorder, true, error);

	publish_progress(life);
	if (r < 0 || pausing)
		mailbox_answer(life->capture, action->cookie, MIN(r, 0), r < 0 ? error : NULL);
	else if (action->kind == CAPTURE_FLUSH)
		files_flush(&recorder->files, action, recorder->time_ns);
	else
		recorder_snapshot(recorder, action);
	return r;
}

static bool is_over_limit(struct life *life)
{
	const _Atomic int64_t *left = life->capture->request.disk_left;

	if (!left || *left > 0)
		return false;
	notify(&life->recorder.notifier,
	       "stopping: your captures have written all that max-disk allows; remove old traces");
	return true;
}

static int record(struct life *life, struct error *error)
{
	uint64_t end_ns =
		life->options->duration_ns ? clock_now() + life->options->duration_ns : UINT64_MAX;
	struct action action;

	for (;;) {
		int wait_ms = recorder_run(&life->recorder, false, error), r = wait_ms;

		while (r >= 0 && mailbox_next_action(life->capture, &action)) {
			r = act(life, &action, error);
			action_release(&action);
		}
		if (r < 0)
			return r;
		publish_progress(life);
		sleep_until(life, wait_ms, end_ns);
		if (clock_now() >= end_ns || should_stop(life) || is_over_limit(life))
			return 0;
	}
}

static int finalize(struct life *life, struct error *error)
{
	uint64_t end_ns = clock_now() + life->options->grace_period_ns;
	struct recorder *recorder = &life->recorder;

	enter(life, CAPTURE_FINALIZING);
	while (clock_now() < end_ns && recorder_in_flight(recorder)) {
		int r = recorder_run(recorder, false, error);

		if (r < 0)
			return r;
		usleep(GRACE_STEP_MS * 1000);
	}
	set_active(life, false);
	return recorder_finish(recorder, error);
}

static int live(struct life *life, struct error *error)
{
	struct recorder *recorder = &life->recorder;
	int r = files_check(&recorder->files, error);

	/* Better now than after the delay. */
	if (r == 0 && life->options->delay_ns)
		r = kernel_check_privileges(error) ?: kernel_check_btf(error);
	if (r == 0)
		r = wait_out_delay(life, error);
	if (r < 0 || (life->options->delay_ns && life->capture->stop_requested))
		return r;

	enter(life, CAPTURE_PRE_INIT);
	r = recorder_prepare(recorder, error);
	if (r < 0)
		return r;
	enter(life, CAPTURE_INIT);
	r = recorder_begin(recorder, error) ?: files_publish(&recorder->files, error);
	if (r < 0)
		return r;
	set_active(life, true);
	publish_progress(life);
	enter(life, CAPTURE_ACTIVE);
	return record(life, error) ?: finalize(life, error);
}

static void *run(void *context)
{
	struct capture *capture = context;
	struct life life = { .capture = capture,
			     .options = capture->request.options,
			     .target = &capture->request.target };
	struct error error = { 0 };
	int r;

	recorder_init(&life.recorder, capture);
	r = live(&life, &error);
	publish_progress(&life);
	recorder_close(&life.recorder);
	malloc_trim(0);
	mailbox_set_state(capture, r < 0 ? CAPTURE_FAILED : CAPTURE_FINALIZED, &error);
	return NULL;
}

static void release(struct capture *capture)
{
	closep(&capture->wakeup);
	closep(&capture->messages_fd);
	vec_free(&capture->messages);
	vec_free(&capture->actions);
	pthread_mutex_destroy(&capture->lock);
	free(capture);
}

int capture_start(const struct capture_request *request, struct capture **out, struct error *error)
{
	struct capture *capture = xcalloc(1, sizeof(*capture));
	int r;

	capture->request = *request;
	capture->status.state = request->options->delay_ns ? CAPTURE_DELAYED : CAPTURE_PRE_INIT;
	pthread_mutex_init(&capture->lock, NULL);
	capture->wakeup = wakeup_new();
	capture->messages_fd = wakeup_new();
	r = MIN(capture->wakeup, capture->messages_fd);
	if (r >= 0)
		r = thread_start(&capture->thread, "tracectl-decode", run, capture);
	if (r < 0) {
		release(capture);
		return error_set(error, r,
				 "cannot start a capture: %m; stop another, or raise the limits");
	}
	*out = capture;
	return 0;
}

void capture_free(struct capture *capture)
{
	if (!capture)
		return;
	capture_stop(capture);
	pthread_join(capture->thread, NULL);
	release(capture);
}
