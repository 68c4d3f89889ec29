/*
 * The control thread: a capture's states and timers. It attaches and detaches on time, because it
 * leaves all reading of files to the loaders and all decoding to the sequencer.
 */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "capture/recorder.h"
#include "capture/standby.h"
#include "pipeline/kernel_support.h"
#include "target/cgroup.h"
#include "target/target_map.h"

#include <malloc.h>
#include <poll.h>

#define CGROUP_CHECK_NS (250 * NS_PER_MS)
/* A rotation this close to the planned end would only leave a file with nothing in it. */
#define LAST_FILE_MIN_NS (50 * NS_PER_MS)
#define RUNTIMES_WAIT_NS NS_PER_SEC
#define GRACE_STEP_NS (2 * NS_PER_MS)

struct life {
	struct capture *capture;
	const struct capture_options *options;
	const struct target_spec *target;
	struct recorder recorder;
	enum capture_state state;
	uint64_t next_cgroup_check_ns;
	bool was_populated, target_ended;
};

static void enter(struct life *life, enum capture_state state)
{
	life->state = state;
	mailbox_set_state(life->capture, state, NULL);
}

/* The first of the named processes that is still a target, or NULL. */
static const struct target_pid *remaining_pid(const struct life *life)
{
	for (size_t i = 0; i < life->target->pid_count; i++) {
		const struct target_pid *pid = &life->target->pids[i];

		if (!target_pid_exited(pid) &&
		    (life->state < CAPTURE_ACTIVE ||
		     pipeline_has_target(life->recorder.host.pipeline, pid->pid)))
			return pid;
	}
	return NULL;
}

/* Those that cannot be taken in do not spoil it for the rest. */
static bool replicas_ended(struct life *life)
{
	struct error error;
	int running;

	if (life->state < CAPTURE_ACTIVE)
		return false;
	running = pipeline_follow_replicas(life->recorder.host.pipeline, &error);
	if (running < 0)
		notify(&life->recorder.notifier, "a new container is left out: %s", error.text);
	return running == 0;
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
	if (life->target->replica_name)
		return replicas_ended(life);
	populated = cgroup_is_populated(life->target->cgroup_fd);
	life->was_populated |= populated > 0;
	return populated == -ENOENT || populated == -ENODEV ||
	       (populated == 0 && life->was_populated && life->options->target != TARGET_CGROUP);
}

static bool should_stop(struct life *life)
{
	if (life->target->by_cgroup ? cgroup_ended(life)
				    : life->target->pid_count && !remaining_pid(life)) {
		life->target_ended = true;
		mailbox_set_target_ended(life->capture);
	}
	return life->target_ended || life->capture->stop_requested;
}

/* Until woken, the target ends, a tick has passed or `deadline_ns` has come. */
static void sleep_until(struct life *life, uint64_t deadline_ns)
{
	const struct target_pid *pid = remaining_pid(life);
	struct pollfd fds[] = { { .fd = life->capture->wakeup, .events = POLLIN },
				{ .fd = pid ? pid->pidfd : -1, .events = POLLIN } };
	struct timespec timeout =
		clock_time_until(MIN(deadline_ns, clock_now() + life->recorder.sequencer.tick_ns));

	if (life->target->pid_count && !pid)
		return;
	ppoll(fds, ARRAY_SIZE(fds), &timeout, NULL);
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
		sleep_until(life, start_ns);
	if (life->target_ended)
		return error_set(error, ESRCH,
				 "the target ended before the --delay did; shorten it");
	return 0;
}

/* Calls `step` until the modes are through with it. -ECANCELED if a stop is asked for first. */
static int see_through(struct life *life, int (*step)(struct recorder *, struct error *),
		       struct error *error)
{
	int r;

	while ((r = step(&life->recorder, error)) == -EINPROGRESS) {
		if (life->capture->stop_requested)
			return error_set(error, ECANCELED, "stopped before the probes were in");
		wakeup_wait(life->capture->wakeup, clock_now() + life->recorder.sequencer.tick_ns);
	}
	return r;
}

static int act(struct life *life, struct action *action, struct error *error)
{
	struct recorder *recorder = &life->recorder;
	bool is_paused = life->state == CAPTURE_PAUSED;

	if (action->kind == CAPTURE_PAUSE && !is_paused) {
		recorder_detach(recorder);
	} else if (action->kind == CAPTURE_RESUME && is_paused) {
		int r = see_through(life, recorder_attach, error);

		if (r < 0) {
			mailbox_answer(life->capture, action->cookie, r, error);
			return r == -ECANCELED ? 0 : r;
		}
	} else {
		recorder_catch_up(recorder);
		sequencer_act(&recorder->sequencer, action);
		return 0;
	}
	mailbox_set_active(life->capture, is_paused);
	enter(life, is_paused ? CAPTURE_ACTIVE : CAPTURE_PAUSED);
	sequencer_act(&recorder->sequencer, action);
	return 0;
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

/* It is asked after the end, since the file is completed all the same. */
static int check_room(const struct life *life, struct error *error)
{
	const struct files *files = &life->recorder.sequencer.files;

	return files->lacks_room ? error_set(error, ENOSPC, "%s", files->room_failure.text) : 0;
}

static int record(struct life *life, uint64_t end_ns, struct error *error)
{
	struct action action;

	while (clock_now() < end_ns && !life->recorder.sequencer.has_ended && !should_stop(life) &&
	       !is_over_limit(life) && !life->recorder.sequencer.files.lacks_room) {
		recorder_maintain(&life->recorder);
		while (mailbox_next_action(life->capture, &action)) {
			int r = act(life, &action, error);

			action_release(&action);
			if (r < 0)
				return r;
		}
		sleep_until(life, end_ns);
	}
	return 0;
}

static int finalize(struct life *life, struct error *error)
{
	uint64_t end_ns = clock_now() + life->options->grace_period_ns;
	struct recorder *recorder = &life->recorder;
	struct sequencer *sequencer = &recorder->sequencer;

	sequencer->last_rotation_ns = MIN(sequencer->last_rotation_ns, clock_now());
	enter(life, CAPTURE_FINALIZING);
	while (clock_now() < end_ns && !sequencer->has_ended && recorder_in_flight(recorder)) {
		pipeline_hurry(recorder->host.pipeline);
		wakeup_wait(life->capture->wakeup, clock_now() + GRACE_STEP_NS);
		recorder_maintain(recorder);
	}
	mailbox_set_active(life->capture, false);
	recorder_finish(recorder);
	while (!sequencer->has_ended)
		wakeup_wait(life->capture->wakeup, UINT64_MAX);
	*error = sequencer->failure;
	return sequencer->result;
}

/* A thread that sleeps throughout has its stack taken only once, so that had better be whole. */
static void wait_for_runtimes(struct life *life)
{
	uint64_t end_ns = clock_now() + RUNTIMES_WAIT_NS;

	while (pipeline_is_finding_runtimes(life->recorder.host.pipeline) && clock_now() < end_ns &&
	       !life->capture->stop_requested)
		wakeup_wait(life->capture->wakeup, clock_now() + GRACE_STEP_NS);
}

/* The trace's time counts from here. */
static int begin(struct life *life, struct error *error)
{
	struct files *files = &life->recorder.sequencer.files;
	uint64_t start_ns = clock_now();
	int r = see_through(life, recorder_attach, error);

	/* A running target has events from the first probe on, but a command waits for the last. */
	files_start_later(files, life->target->command_path ? clock_now() : start_ns);
	return r ?: files_publish(files, error);
}

static int live(struct life *life, struct error *error)
{
	struct recorder *recorder = &life->recorder;
	uint64_t end_ns = UINT64_MAX;
	int r = files_check(&recorder->sequencer.files, error);

	/* Better now than after the delay. */
	if (r == 0 && life->options->delay_ns)
		r = kernel_check_privileges(error) ?: kernel_check_btf(error);
	if (r == 0)
		r = wait_out_delay(life, error);
	if (r < 0 || (life->options->delay_ns && life->capture->stop_requested))
		return r;

	enter(life, CAPTURE_PRE_INIT);
	r = recorder_open(recorder, error) ?: see_through(life, recorder_prepare, error);
	if (r < 0)
		return r;
	wait_for_runtimes(life);
	enter(life, CAPTURE_INIT);
	r = begin(life, error);
	if (r < 0)
		return r;
	if (life->options->duration_ns)
		end_ns = clock_now() + life->options->duration_ns;
	recorder->sequencer.last_rotation_ns = end_ns - LAST_FILE_MIN_NS;
	mailbox_set_active(life->capture, true);
	r = sequencer_start(&recorder->sequencer, error);
	if (r < 0)
		return r;
	enter(life, CAPTURE_ACTIVE);
	return record(life, end_ns, error) ?: finalize(life, error) ?: check_room(life, error);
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
	mailbox_set_active(capture, false);
	recorder_close(&life.recorder);
	malloc_trim(0);
	if (r == 0)
		standby_refill(capture->request.standby);
	mailbox_set_state(capture, r < 0 ? CAPTURE_FAILED : CAPTURE_FINALIZED, &error);
	return NULL;
}

static void release(struct capture *capture)
{
	closep(&capture->wakeup);
	closep(&capture->sequencer_wakeup);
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
	capture->sequencer_wakeup = wakeup_new();
	r = MIN(MIN(capture->wakeup, capture->sequencer_wakeup), capture->messages_fd);
	if (r >= 0)
		r = thread_start(&capture->thread, "tracectl-ctl", run, capture);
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
