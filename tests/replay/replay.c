#include "tests/replay/replay.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/idmap.h"
#include "base/io.h"
#include "capture/counters.h"
#include "modes/sampling/timers.h"
#include "options/settings.h"
#include "pipeline/core_object.h"
#include "tests/unit/fake_ring.h"

#include <err.h>
#include <fcntl.h>

static struct {
	size_t cpu_count;
	struct capture_options options;
	struct snapshot_series snapshots;
	int folder;
	struct capture *capture;
	struct core_object core;
	struct watcher_config watcher;
	struct idmap processes; /* by pid */
} replay;

int core_object_open(struct core_object *core, UNUSED const struct target_spec *spec,
		     struct ring_plan rings, UNUSED struct error *error)
{
	static const uint64_t none;

	*core = (struct core_object){ .kernel_names.program = -1,
				      .cpu_count = replay.cpu_count,
				      .rings = xcalloc(replay.cpu_count + 1, sizeof(*core->rings)),
				      .ring_fds = xcalloc(replay.cpu_count, sizeof(int)),
				      .unwind_spaces = -1,
				      .unwind_blocks = -1,
				      .runtime_processes = -1,
				      .targets_refused = &none,
				      .turnover = &none };
	for (size_t cpu = 0; cpu < core->cpu_count; cpu++) {
		core->rings[cpu] = fake_ring_new(rings.size);
		core->ring_fds[cpu] = wakeup_new();
	}
	replay.core = *core;
	return 0;
}

void core_object_close(struct core_object *core)
{
	for (size_t cpu = 0; cpu < core->cpu_count; cpu++) {
		fake_ring_free(&core->rings[cpu]);
		close(core->ring_fds[cpu]);
	}
	free(core->rings);
	free(core->ring_fds);
}

int core_object_preload(UNUSED struct core_object *core, UNUSED struct error *error)
{
	return -ENOSYS;
}

int core_object_make_ring(UNUSED struct core_object *core, UNUSED size_t cpu,
			  UNUSED struct ring *ring, UNUSED struct error *error)
{
	return -ENOSYS;
}

int core_object_use_rings(UNUSED const struct core_object *core, UNUSED const uint32_t *cpus,
			  UNUSED size_t count, UNUSED struct error *error)
{
	return -ENOSYS;
}

int core_object_share(UNUSED const struct core_object *core, UNUSED struct bpf_object *object,
		      UNUSED const char *what, UNUSED struct error *error)
{
	return 0;
}

struct ring_losses core_object_losses(UNUSED const struct core_object *core)
{
	return (struct ring_losses){ 0 };
}

int timer_program_load(UNUSED const struct core_object *core, struct timer_program **out,
		       UNUSED struct error *error)
{
	*out = xcalloc(1, sizeof(**out));
	return 0;
}

void timer_program_free(struct timer_program *program)
{
	free(program);
}

int timers_check_frequency(UNUSED uint32_t frequency, UNUSED struct error *error)
{
	return 0;
}

int timers_new(UNUSED const struct mode_host *host, UNUSED struct timer_program program,
	       UNUSED struct timers **out, UNUSED struct error *error)
{
	return 0;
}

void timers_free(UNUSED struct timers *timers)
{
}

int timers_start(UNUSED struct timers *timers, UNUSED struct error *error)
{
	return 0;
}

void timers_maintain(UNUSED struct timers *timers)
{
}

void timers_stop(UNUSED struct timers *timers)
{
}

int watcher_new(const struct watcher_config *config, UNUSED struct watcher **out,
		UNUSED struct error *error)
{
	replay.watcher = *config;
	return 0;
}

void watcher_catch_up(UNUSED struct watcher *watcher)
{
}

void watcher_set_busy(UNUSED struct watcher *watcher, UNUSED bool are_busy)
{
}

int watcher_follow_replicas(UNUSED struct watcher *watcher, UNUSED struct error *error)
{
	return 0;
}

void watcher_free(UNUSED struct watcher *watcher)
{
}

static int create_nothing(UNUSED const struct mode_host *host, UNUSED void **mode,
			  UNUSED struct error *error)
{
	return 0;
}

const struct mode_ops counters_ops = { .create = create_nothing, .destroy = free };

static void choose_options(const char *flags)
{
	CLEANUP(settings_clear) setting_list settings = { 0 };
	AUTO_FREE char *words = xstrdup(flags);
	struct error error;

	for (char *rest = words, *word; (word = strtok_r(rest, " ", &rest));) {
		const struct option_spec *option = option_find(strsep(&word, "="));

		if (!option || settings_add(&settings, option, word, &error) < 0)
			errx(1, "a bad option among '%s'", flags);
	}
	if (settings_resolve(&settings, true, &replay.options, &error) < 0)
		errx(1, "%s", error.text);
}

struct capture *replay_start(size_t cpu_count, const char *flags, const char *output)
{
	struct capture_request request = { .name = "replay",
					   .options = &replay.options,
					   .options_text = flags,
					   .target.command_path = "replayed",
					   .output_name = output,
					   .snapshots = &replay.snapshots };
	struct capture_status status;
	struct error error;

	memset(&replay, 0, sizeof(replay));
	replay.cpu_count = cpu_count;
	request.output_dir = replay.folder = open(".", O_PATH | O_CLOEXEC);
	choose_options(flags);
	if (capture_start(&request, &replay.capture, &error) < 0)
		errx(1, "%s", error.text);
	do {
		usleep(1000);
		capture_get_status(replay.capture, &status);
	} while (status.state < CAPTURE_ACTIVE);
	if (status.state == CAPTURE_FAILED)
		errx(1, "%s", status.reason.text);
	return replay.capture;
}

void replay_free(void)
{
	capture_free(replay.capture);
	capture_options_clear(&replay.options);
	close(replay.folder);
	idmap_foreach(entry, &replay.processes)
		process_unref(entry->pointer);
	idmap_clear(&replay.processes);
}

void replay_change(const struct saved_head *entry, pid_t pid, pid_t tid)
{
	struct process *process = idmap_get_pointer(&replay.processes, pid);
	struct target_change change;

	if (!process) {
		process = xmemdup(&(struct process){ .references = 1, .serial = pid, .pid = pid },
				  sizeof(*process));
		idmap_set_pointer(&replay.processes, pid, process);
	}
	change = recording_change(entry, process, replay.watcher.files);
	change.tid = tid;
	replay.watcher.changed(replay.watcher.context, &change);
	target_change_release(&change);
}

bool replay_sample(const struct saved_head *entry, size_t cpu, pid_t pid, pid_t tid)
{
	struct event_header *event = (struct event_header *)(entry + 1);
	struct ring *ring = &replay.core.rings[cpu];
	uint64_t quarter = *ring->produced / (ring->size / 4);

	event->time_ns = clock_now();
	event->cpu = cpu;
	event->tid = tid;
	((struct event_stack *)(event + 1))->pid = pid;
	if (!fake_ring_put(ring, event, entry->size, 0))
		return false;
	if (*ring->produced / (ring->size / 4) != quarter)
		wakeup_signal(replay.core.ring_fds[cpu]);
	return true;
}
