#include "target/watcher.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "target/members.h"
#include "target/replicas.h"
#include "target/target_map.h"
#include "trace/command_line.h"

#include <bpf/libbpf.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>

/* The least time between rounds, so that one wake-up takes in the burst of an exec. */
#define REST_NS (2 * NS_PER_MS)
#define SPARSE_REST_NS (50 * NS_PER_MS) /* a sample period at most */
#define PAUSE_MIN_NS (2 * NS_PER_MS)
#define PAUSE_MAX_NS (16 * NS_PER_MS)

struct report {
	uint64_t time_ns;
	uint64_t sequence;
	bool is_lifecycle;
	char *command; /* of an exec, or NULL */
	union {
		struct lifecycle_event lifecycle;
		struct sideband_record sideband; /* owns its path */
	};
};

struct watcher {
	struct watcher_config config;
	int epoll_fd, wakeup;
	pthread_t thread;
	bool running;
	_Atomic bool stopping, heard_of_targets, targets_are_idle, is_dozing;
	struct replicas replicas;

	pthread_mutex_t lock;
	struct ring_buffer *lifecycle;
	struct sideband *sideband;
	struct members *members;
	VEC(struct report) pending;
	uint64_t sequence, reports_lost;
	bool must_scan;
};

static int keep_lifecycle(void *context, void *data, size_t size)
{
	struct watcher *watcher = context;
	const struct lifecycle_event *event = data;
	const struct lifecycle_exec *exec = data;
	char *command = size > sizeof(*event)
				? command_line_pack(exec->arguments, exec->size, COMMAND_LINE_MAX)
				: NULL;

	vec_push(&watcher->pending, { .time_ns = event->time_ns,
				      .sequence = watcher->sequence++,
				      .is_lifecycle = true,
				      .command = command,
				      .lifecycle = *event });
	return 0;
}

static void keep_sideband(void *context, const struct sideband_record *record)
{
	struct watcher *watcher = context;
	struct report report = { .time_ns = record->time_ns, .sideband = *record };

	if (record->kind == SIDEBAND_LOST) {
		watcher->must_scan = true;
		return;
	}
	report.sequence = watcher->sequence++;
	report.sideband.map.path = xstrdup(record->map.path);
	vec_push(&watcher->pending, report);
}

static void report_release(struct report *report)
{
	free(report->command);
	if (!report->is_lifecycle)
		free((char *)report->sideband.map.path);
}

static int by_time(const void *a, const void *b)
{
	const struct report *left = a, *right = b;

	return COMPARE(left->time_ns, right->time_ns) ?: COMPARE(left->sequence, right->sequence);
}

static bool is_urgent(const struct watcher *watcher, const struct lifecycle_event *event)
{
	return event->kind == LIFECYCLE_EXEC || event->kind == LIFECYCLE_MOVE ||
	       !*watcher->config.forks_can_wait;
}

/*
 * The sources are read one after another, so a report can be seen before its cause on another CPU.
 * But the cause of one from before the reading began was written by then. The later ones wait a
 * round.
 */
static void catch_up(struct watcher *watcher, uint64_t now)
{
	uint64_t lost = *watcher->config.reports_lost;
	size_t kept = 0;

	ring_buffer__consume(watcher->lifecycle);
	sideband_read(watcher->sideband, keep_sideband, watcher);
	vec_sort(&watcher->pending, by_time);
	vec_foreach(report, &watcher->pending) {
		if (report->time_ns > now) {
			watcher->pending.items[kept++] = *report;
			continue;
		}
		if (report->is_lifecycle)
			members_on_lifecycle(watcher->members, &report->lifecycle);
		if (report->command)
			members_on_command(watcher->members, report->lifecycle.pid, report->command,
					   report->time_ns);
		if (report->is_lifecycle ? is_urgent(watcher, &report->lifecycle)
					 : members_on_sideband(watcher->members, &report->sideband))
			watcher->heard_of_targets = true;
		report_release(report);
	}
	watcher->pending.count = kept;

	if (watcher->must_scan || lost != watcher->reports_lost) {
		AUTO_VEC pid_list pids = { 0 };

		watcher->must_scan = false;
		watcher->reports_lost = lost;
		target_map_list(watcher->config.spec, watcher->config.targets_map, &pids);
		members_scan(watcher->members, &pids, now);
	}
}

static void tell_changes(struct watcher *watcher, bool with_held_back)
{
	const struct watcher_config *config = &watcher->config;

	if (members_tell_changes(watcher->members, with_held_back, config->changed,
				 config->context))
		config->held_back(config->context);
}

/* Returns whether reports are left for another round. */
static bool run_round(struct watcher *watcher)
{
	LOCK_SCOPE(&watcher->lock);

	catch_up(watcher, clock_now());
	tell_changes(watcher, false);
	return watcher->pending.count > 0;
}

/*
 * perf wakes us for every mapping on the host. While those are all of strangers we listen ever less
 * often, or many captures on a busy host would each wake thousands of times a second. A target's
 * fork or exec ends the pause at once. For idle targets nothing else does: the sequencer's
 * collections then read what there is. Returns the length of the next pause.
 */
static uint64_t ignore_strangers(struct watcher *watcher, uint64_t pause_ns)
{
	struct pollfd urgent[] = { { .fd = watcher->config.lifecycle_map, .events = POLLIN },
				   { .fd = watcher->wakeup, .events = POLLIN } };
	struct timespec timeout = clock_timespec(pause_ns);

	watcher->is_dozing = pause_ns == PAUSE_MAX_NS;
	ppoll(urgent, ARRAY_SIZE(urgent),
	      pause_ns == PAUSE_MAX_NS && watcher->targets_are_idle ? NULL : &timeout, NULL);
	watcher->is_dozing = false;
	return watcher->config.pace == WATCH_EAGER ? pause_ns : MIN(2 * pause_ns, PAUSE_MAX_NS);
}

static void *watch(void *context)
{
	struct watcher *watcher = context;
	enum watch_pace pace = watcher->config.pace;
	struct timespec rest = clock_timespec(pace == WATCH_SPARSE ? SPARSE_REST_NS : REST_NS);
	uint64_t pause_ns = PAUSE_MIN_NS;
	struct epoll_event ready[64];
	bool again = false;

	thread_raise_priority();
	for (;;) {
		bool of_targets;
		int count = epoll_wait(watcher->epoll_fd, ready, ARRAY_SIZE(ready), again ? 0 : -1);

		for (int i = 0; i < count; i++)
			if (ready[i].data.ptr == watcher)
				wakeup_clear(watcher->wakeup);
		if (watcher->stopping)
			break;
		again = run_round(watcher);
		of_targets = atomic_exchange(&watcher->heard_of_targets, false);
		if (of_targets)
			pause_ns = PAUSE_MIN_NS;
		if (again)
			continue;
		if (!of_targets && pace != WATCH_SPARSE)
			pause_ns = ignore_strangers(watcher, pause_ns);
		else if (pace != WATCH_EAGER)
			nanosleep(&rest, NULL);
	}
	return NULL;
}

/* The last `count` of the running replicas. */
static int add_replicas(struct watcher *watcher, size_t count, struct error *error)
{
	const struct watcher_config *config = &watcher->config;
	const struct replicas *replicas = &watcher->replicas;
	int r = 0;

	for (size_t i = replicas->running.count - count; r == 0 && i < replicas->running.count; i++)
		r = target_map_add_cgroup(config->spec, config->targets_map, config->cgroups_map,
					  replicas->running.items[i].fd, error);
	return r;
}

static int seed(struct watcher *watcher, struct error *error)
{
	const struct watcher_config *config = &watcher->config;
	const struct target_spec *spec = config->spec;

	if (!spec->by_cgroup)
		return target_map_add_pids(spec, config->targets_map, error);
	if (!spec->replica_name)
		return target_map_add_cgroup(spec, config->targets_map, config->cgroups_map,
					     spec->cgroup_fd, error);
	watcher->replicas = (struct replicas){ .kind = spec->replica_kind,
					       .name = spec->replica_name,
					       .root = spec->cgroup_fd };
	return add_replicas(watcher, replicas_find_new(&watcher->replicas, *config->cgroup_entries),
			    error);
}

static int start(struct watcher *watcher, struct error *error)
{
	const struct watcher_config *config = &watcher->config;
	struct epoll_event wanted = { .events = EPOLLIN },
			   woken = { .events = EPOLLIN, .data.ptr = watcher };
	int r;

	watcher->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	watcher->wakeup = wakeup_new();
	watcher->lifecycle = ring_buffer__new(config->lifecycle_map, keep_lifecycle, watcher, NULL);
	if (watcher->epoll_fd < 0 || watcher->wakeup < 0 || !watcher->lifecycle ||
	    epoll_ctl(watcher->epoll_fd, EPOLL_CTL_ADD, watcher->wakeup, &woken) < 0 ||
	    epoll_ctl(watcher->epoll_fd, EPOLL_CTL_ADD, config->lifecycle_map, &wanted) < 0)
		return error_set(error, errno, "cannot watch the targets: %m; check `ulimit -n`");
	r = sideband_new(watcher->epoll_fd, &watcher->sideband, error);
	if (r < 0)
		return r;
	r = seed(watcher, error);
	if (r < 0)
		return r;

	/* What is reported meanwhile is played over the scan, and so ends up right. */
	watcher->must_scan = true;
	catch_up(watcher, clock_now());
	tell_changes(watcher, true);
	r = thread_start_shallow(&watcher->thread, "tracectl-watch", watch, watcher);
	if (r < 0)
		return error_set(error, r, "cannot start a thread: %m");
	watcher->running = true;
	return 0;
}

int watcher_new(const struct watcher_config *config, struct watcher **out, struct error *error)
{
	struct watcher *watcher = xcalloc(1, sizeof(*watcher));
	int r;

	watcher->config = *config;
	watcher->members = members_new(config->files, config->spec->command_lines);
	pthread_mutex_init(&watcher->lock, NULL);
	r = start(watcher, error);
	if (r < 0) {
		watcher_free(watcher);
		return r;
	}
	*out = watcher;
	return 0;
}

void watcher_free(struct watcher *watcher)
{
	if (!watcher)
		return;
	if (watcher->running) {
		watcher->stopping = true;
		wakeup_signal(watcher->wakeup);
		pthread_join(watcher->thread, NULL);
	}
	vec_foreach(report, &watcher->pending)
		report_release(report);
	vec_free(&watcher->pending);
	replicas_clear(&watcher->replicas);
	members_free(watcher->members);
	sideband_free(watcher->sideband);
	ring_buffer__free(watcher->lifecycle);
	closep(&watcher->epoll_fd);
	closep(&watcher->wakeup);
	pthread_mutex_destroy(&watcher->lock);
	free(watcher);
}

void watcher_catch_up(struct watcher *watcher)
{
	LOCK_SCOPE(&watcher->lock);
	uint64_t now = clock_now();

	catch_up(watcher, now);
	members_notice_renames(watcher->members, now);
	if (sideband_update(watcher->sideband, NULL) > 0) {
		watcher->must_scan = true;
		catch_up(watcher, clock_now());
	}
	tell_changes(watcher, true);
}

void watcher_set_busy(struct watcher *watcher, bool are_busy)
{
	if (atomic_exchange(&watcher->targets_are_idle, !are_busy) && are_busy &&
	    watcher->is_dozing)
		wakeup_signal(watcher->wakeup);
}

/* Their processes are told of as from before their first events. */
static int take_in_replicas(struct watcher *watcher, size_t count, struct error *error)
{
	LOCK_SCOPE(&watcher->lock);
	uint64_t before_ns = clock_now();
	int r = add_replicas(watcher, count, error);

	watcher->must_scan = true;
	catch_up(watcher, before_ns);
	tell_changes(watcher, true);
	return r;
}

int watcher_follow_replicas(struct watcher *watcher, struct error *error)
{
	struct replicas *replicas = &watcher->replicas;
	size_t count = replicas_find_new(replicas, *watcher->config.cgroup_entries);
	int r = count ? take_in_replicas(watcher, count, error) : 0;

	for (uint64_t id; (id = replicas_take_ended(replicas));)
		target_map_remove_cgroup(watcher->config.cgroups_map, id);
	return r ?: (int)replicas->running.count;
}
