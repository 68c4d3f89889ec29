#include "modes/gpu/rocm/rocm.h"

#include "base/alloc.h"
#include "modes/gpu/rocm/kfd_events.h"
#include "modes/gpu/rocm/launches.h"
#include "modes/gpu/rocm/runtime_probes.h"
#include "modes/gpu/sensors.h"
#include "modes/gpu/tracepoints.h"
#include "pipeline/kernel_types.h"

#include "rocm.skel.h"

struct rocm {
	const struct mode_host *host;
	struct rocm_bpf *skeleton; /* NULL if no probes can be had */
	struct kfd kfd;

	/* The control thread's. */
	struct runtime_probes probes;
	struct kfd_events *events;
	bool is_attached;

	/* The sequencer's. */
	struct launches launches;
	uint64_t memory_due_ns;
};

/* On its way to the sequencer. */
struct unwatching {
	struct launches *launches;
	pid_t pid;
	uint64_t time_ns;
};

static void close_probes(struct rocm *rocm)
{
	runtime_probes_close(&rocm->probes);
	rocm->probes = (struct runtime_probes){ 0 };
	rocm_bpf__destroy(TAKE(rocm->skeleton));
}

static void rocm_destroy(void *mode)
{
	struct rocm *rocm = mode;

	launches_clear(&rocm->launches);
	close_probes(rocm);
	kfd_close(&rocm->kfd);
	free(rocm);
}

static void note_unwatching(void *context)
{
	AUTO_FREE struct unwatching *unwatching = context;

	launches_unwatch(unwatching->launches, unwatching->pid, unwatching->time_ns);
}

static void unwatch(void *mode, pid_t pid)
{
	struct rocm *rocm = mode;
	struct unwatching unwatching = { &rocm->launches, pid, clock_now() };

	mode_post(rocm->host, note_unwatching, xmemdup(&unwatching, sizeof(unwatching)));
}

static int open_probes(struct rocm *rocm, struct error *error)
{
	const struct mode_host *host = rocm->host;
	int result;

	if (host->target->all)
		return error_set(error, EINVAL,
				 "that takes probes; in place of --all, name a "
				 "process, container or unit");
	rocm->skeleton = rocm_bpf__open_opts(kernel_types_options());
	if (!rocm->skeleton)
		return error_set(error, errno, "cannot open the program for ROCm: %m");
	result = prober_new(rocm->skeleton->obj, &rocm->probes.prober, error)
			 ?: pipeline_load(host->pipeline, rocm->skeleton->obj,
					  "the program for ROCm", error);
	if (result < 0)
		return result;
	rocm->skeleton->links.rocm_last_stamps =
		bpf_program__attach(rocm->skeleton->progs.rocm_last_stamps);
	if (!rocm->skeleton->links.rocm_last_stamps)
		return error_set(error, errno,
				 "cannot attach to the tracepoint signal_deliver: %m");
	rocm->launches.signals_table = bpf_map__fd(rocm->skeleton->maps.signals);
	rocm->launches.processes_table = rocm->probes.processes_table =
		bpf_map__fd(rocm->skeleton->maps.processes);
	rocm->probes.unwatch = unwatch;
	rocm->probes.context = rocm;
	return runtime_probes_open(&rocm->probes, host, error);
}

static int rocm_create(const struct mode_host *host, void **mode, struct error *error)
{
	struct rocm *rocm = xcalloc(1, sizeof(*rocm));
	int result = kfd_open(&rocm->kfd, error);
	struct error reason;

	rocm->host = rocm->launches.reader.host = host;
	rocm->launches.reader.thread_name = "tracectl-rocm";
	rocm->launches.kfd = &rocm->kfd;
	/* Launches can be seen from a container that lacks the device. */
	if (result == -ENODEV && !gpu_driver_is_loaded()) {
		rocm_destroy(rocm);
		return result;
	}
	if (open_probes(rocm, &reason) < 0) {
		if (!host->target->all || rocm->kfd.count)
			notify(host->notifier, "the trace will lack ROCm's kernels: %s",
			       reason.text);
		close_probes(rocm);
	}
	*mode = rocm;
	return 0;
}

static void rocm_changed(void *mode, const struct target_change *change)
{
	struct rocm *rocm = mode;

	if (rocm->skeleton)
		probe_tracker_changed(rocm->probes.tracker, change);
}

static int rocm_prepare(void *mode, struct error *error)
{
	struct rocm *rocm = mode;

	return rocm->skeleton ? probe_tracker_prepare(rocm->probes.tracker, error) : 0;
}

static int rocm_attach(void *mode, struct error *error)
{
	struct rocm *rocm = mode;
	struct error reason;

	if (!rocm->is_attached && rocm->kfd.count &&
	    kfd_events_start(rocm->host, &rocm->kfd, gpu_driver_check(NULL) < 0, &rocm->events,
			     &reason) < 0)
		notify(rocm->host->notifier,
		       "the trace will lack ROCm's page faults, migrations and evictions: %s",
		       reason.text);
	rocm->is_attached = true;
	return rocm->skeleton ? probe_tracker_attach(rocm->probes.tracker, error) : 0;
}

static void rocm_maintain(void *mode)
{
	struct rocm *rocm = mode;

	if (!rocm->skeleton)
		return;
	probe_tracker_maintain(rocm->probes.tracker);
	probe_tracker_shed_strays(rocm->probes.tracker);
}

static void rocm_catch_up(void *mode)
{
	struct rocm *rocm = mode;

	if (rocm->skeleton)
		probe_tracker_catch_up(rocm->probes.tracker);
}

static bool rocm_in_flight(void *mode)
{
	return ((struct rocm *)mode)->launches.awaits_stamps;
}

static void settle(void *launches)
{
	launches_settle(launches);
}

static void rocm_detach(void *mode)
{
	struct rocm *rocm = mode;

	if (rocm->skeleton)
		runtime_probes_detach(&rocm->probes);
	kfd_events_stop(TAKE(rocm->events));
	rocm->is_attached = false;
	mode_post(rocm->host, settle, &rocm->launches);
}

static void rocm_decode(void *mode, const struct event_header *event, size_t size)
{
	launches_decode(&((struct rocm *)mode)->launches, event, size);
}

static void rocm_tick(void *mode, uint64_t decoded_ns)
{
	struct rocm *rocm = mode;

	launches_tick(&rocm->launches, decoded_ns);
	if (decoded_ns >= rocm->memory_due_ns) {
		gpu_write_process_vram(KFD_PROCESSES_FOLDER, rocm->host, decoded_ns);
		rocm->memory_due_ns = decoded_ns + GPU_SENSOR_PERIOD_NS;
	}
}

static void rocm_summarize(void *mode, enum mode_summary why, uint64_t now_ns)
{
	if (why != SUMMARY_FINAL)
		launches_hurry(&((struct rocm *)mode)->launches, now_ns);
}

const struct mode_ops rocm_ops = {
	.create = rocm_create,
	.changed = rocm_changed,
	.prepare = rocm_prepare,
	.attach = rocm_attach,
	.maintain = rocm_maintain,
	.catch_up = rocm_catch_up,
	.in_flight = rocm_in_flight,
	.detach = rocm_detach,
	.destroy = rocm_destroy,
	.decode = rocm_decode,
	.tick = rocm_tick,
	.summarize = rocm_summarize,
};

int rocm_support_check(struct error *error)
{
	CLEANUP(kfd_close) struct kfd kfd;
	struct prober_support support;
	int result = kfd_open(&kfd, error);

	if (result == 0 && !kfd.count)
		return error_set(error, ENODEV,
				 KFD_DEVICE
				 " shows no GPU; allow the card's /dev/dri/renderD* too");
	return result ?: prober_check_host(&support, error);
}
