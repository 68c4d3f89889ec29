#include "modes/gpu/scheduler.h"

#include "base/alloc.h"
#include "base/cache.h"
#include "base/clock.h"
#include "bpf/abi/events_gpu.h"
#include "gpu.skel.h"
#include "modes/gpu/in_flight.h"
#include "modes/gpu/sensors.h"
#include "modes/gpu/tracepoints.h"

#include <bpf/bpf.h>
#include <inttypes.h>

/* In the second word of a fault's data, under the top four bits of the page's number. */
#define FAULT_HIGH_PAGE_MASK 0xf
#define FAULT_WRITE 0x20
#define FAULT_RETRY 0x80
#define FAULT_12_1_HIGH_PAGE_MASK 0x1fff
#define FAULT_12_1_WRITE 0x200000
#define GPU_PAGE_SHIFT 12

#define MAX_POLLERS 65536

_Static_assert((int)GPU_EVENT_SUBMIT == TRACE_GPU_SUBMIT && (int)GPU_EVENT_WAKE == TRACE_GPU_WAKE &&
		       (int)GPU_SIGNALLED == TRACE_GPU_SIGNALLED &&
		       (int)GPU_USER_QUEUE == TRACE_GPU_USER_QUEUE,
	       "kinds and flags are passed on as they are");

struct scheduler {
	const struct mode_host *host;
	struct gpu_bpf *bpf;
	int links[GPU_HOOK_COUNT];
	bool missing[GPU_HOOK_COUNT];

	/* The sequencer's. The control thread only asks whether any job is in flight. */
	struct gpu_in_flight in_flight;
	_Atomic bool is_busy;
	struct cache poll_stacks; /* by tid: kept until it is known whether a fence ends the poll */
	struct gpu_sensors *sensors;
	uint64_t sensors_due_ns;
};

static void scheduler_detach(void *context)
{
	struct scheduler *mode = context;

	for (int hook = GPU_HOOK_COUNT; hook-- > 0;)
		closep(&mode->links[hook]);
}

static void scheduler_destroy(void *context)
{
	struct scheduler *mode = context;

	scheduler_detach(mode);
	gpu_bpf__destroy(mode->bpf);
	gpu_in_flight_clear(&mode->in_flight);
	cache_clear(&mode->poll_stacks);
	gpu_sensors_free(mode->sensors);
	free(mode);
}

static int scheduler_create(const struct mode_host *host, void **out, struct error *error)
{
	struct scheduler *mode;
	int r = gpu_driver_check(error);

	if (r < 0)
		return r;
	mode = xcalloc(1, sizeof(*mode));
	mode->host = host;
	mode->poll_stacks.limit = MAX_POLLERS;
	mode->in_flight.slow_ns = host->options->trigger.slow_ns;
	for (int hook = 0; hook < GPU_HOOK_COUNT; hook++)
		mode->links[hook] = -1;

	mode->bpf = gpu_bpf__open();
	if (mode->bpf)
		r = pipeline_load(host->pipeline, mode->bpf->obj, "GPU mode", error);
	else
		r = error_set(error, errno, "cannot open the programs of GPU mode: %m");
	if (r < 0) {
		scheduler_destroy(mode);
		return r;
	}
	mode->sensors = gpu_sensors_new(GPU_SENSORS_FOLDER);
	*out = mode;
	return 0;
}

static int attach_hook(struct scheduler *mode, enum gpu_hook hook, struct error *error)
{
	const struct gpu_hook_info *info = &gpu_hooks[hook];
	struct bpf_program *program =
		bpf_object__find_program_by_name(mode->bpf->obj, info->program);
	int choice, link;

	/* A wait without its end would seem to last for ever. */
	if (mode->missing[hook] ||
	    (hook == GPU_HOOK_WAIT_BEGIN && mode->missing[GPU_HOOK_WAIT_END]))
		return 0;
	link = gpu_hook_attach(hook, bpf_program__fd(program), &choice);
	if (hook == GPU_HOOK_DEPENDENCY) {
		struct gpu_bpf__bss variables = { .list_dependencies = link < 0 };
		int map = bpf_map__fd(mode->bpf->maps.bss), key = 0;

		bpf_map_update_elem(map, &key, &variables, BPF_ANY);
	}
	if (link == -ENOENT) {
		mode->missing[hook] = true;
		if (info->feature)
			notify(mode->host->notifier,
			       "this kernel has no tracepoint %s, so the trace will lack %s",
			       info->tracepoints[0], info->feature);
		return 0;
	}
	if (link < 0)
		return error_set(error, link, "cannot attach to the tracepoint %s: %m",
				 info->tracepoints[choice]);
	mode->links[hook] = link;
	return 0;
}

/* Their ends came during the pause. */
static void forget_jobs(void *context)
{
	struct scheduler *mode = context;

	gpu_in_flight_clear(&mode->in_flight);
	mode->is_busy = false;
}

static int scheduler_attach(void *context, struct error *error)
{
	struct scheduler *mode = context;

	mode_post(mode->host, forget_jobs, mode);
	for (int hook = 0; hook < GPU_HOOK_COUNT; hook++) {
		int r = attach_hook(mode, hook, error);

		if (r < 0) {
			scheduler_detach(mode);
			return r;
		}
	}
	return 0;
}

static void decode_fault(const struct gpu_event *raw, struct trace_gpu *gpu)
{
	uint64_t high = raw->fault.data[1];

	if (raw->fault.client == GPU_CLIENT_LEGACY) {
		gpu->flags = TRACE_GPU_FAULT_NO_ADDRESS;
		return;
	}
	if (raw->fault.is_12_1) {
		gpu->value = ((high & FAULT_12_1_HIGH_PAGE_MASK) << 32 | raw->fault.data[0])
			     << GPU_PAGE_SHIFT;
		gpu->flags = (high & FAULT_12_1_WRITE ? TRACE_GPU_FAULT_WRITE : 0) |
			     (raw->fault.source == GPU_SOURCE_RETRY ? TRACE_GPU_FAULT_RETRY : 0);
		return;
	}
	gpu->value = ((high & FAULT_HIGH_PAGE_MASK) << 32 | raw->fault.data[0]) << GPU_PAGE_SHIFT;
	gpu->flags = (high & FAULT_WRITE ? TRACE_GPU_FAULT_WRITE : 0) |
		     (high & FAULT_RETRY ? TRACE_GPU_FAULT_RETRY : 0);
}

static struct trace_gpu decode_fields(const struct gpu_event *raw)
{
	struct trace_gpu gpu = { .what = raw->header.kind,
				 .device = raw->device,
				 .ring = raw->ring,
				 .vmid = raw->vmid,
				 .pasid = raw->pasid };

	if (gpu.what == TRACE_GPU_MOVE) {
		gpu.value = raw->move.size;
		gpu.from_domain = raw->move.from;
		gpu.to_domain = raw->move.to;
	} else if (gpu.what == TRACE_GPU_FAULT) {
		decode_fault(raw, &gpu);
	} else {
		gpu.context = raw->fence.context;
		gpu.seqno = raw->fence.seqno;
		gpu.flags = raw->flags & ~GPU_POLLED;
		gpu.error = raw->error < 0 ? -raw->error : 0;
	}
	if (gpu.what == TRACE_GPU_DEPENDENCY) {
		gpu.on_context = raw->on.context;
		gpu.on_seqno = raw->on.seqno;
	} else if (gpu.what == TRACE_GPU_WAKE || gpu.what == TRACE_GPU_RESET) {
		gpu.duration_ns = raw->duration_ns;
	}
	return gpu;
}

/* Returns the stack of the thread's last poll, and puts `next`, which may be 0, in its place. */
static uint32_t swap_poll_stack(struct scheduler *mode, uint32_t tid, uint32_t next)
{
	uint32_t last;

	cache_set_generation(&mode->poll_stacks, trace_writer_generation(mode->host->writer));
	last = cache_get(&mode->poll_stacks, tid);
	cache_remove(&mode->poll_stacks, tid);
	if (next)
		cache_add(&mode->poll_stacks, tid, next);
	return last;
}

/* What --trigger gpu-fault calls it, or NULL. */
static const char *fault_cause(const struct trace_gpu *gpu)
{
	if (gpu->what == TRACE_GPU_FAULT)
		return gpu->flags & TRACE_GPU_FAULT_RETRY ? NULL : "a GPU fault";
	if (gpu->what == TRACE_GPU_HANG)
		return "a GPU hang";
	return gpu->what == TRACE_GPU_RESET ? "a GPU reset" : NULL;
}

static void scheduler_decode(void *context, const struct event_header *header, size_t size)
{
	struct scheduler *mode = context;
	const struct mode_host *host = mode->host;
	const struct gpu_event *raw = (const struct gpu_event *)header;
	struct trace_event event = { .kind = TRACE_GPU, .time_ns = header->time_ns };
	char user_ring[32];

	if (size < sizeof(*raw))
		return;
	if (header->kind == GPU_EVENT_POLL) {
		swap_poll_stack(mode, header->tid, pipeline_stack(host->pipeline, header, size));
		return;
	}
	event.gpu = decode_fields(raw);
	if (event.gpu.flags & TRACE_GPU_USER_QUEUE) {
		snprintf(user_ring, sizeof(user_ring), "userq_%" PRIu64, (uint64_t)raw->doorbell);
		event.gpu.ring = user_ring;
	}
	if (header->tid)
		event.thread = pipeline_thread(host->pipeline, header->tid, header->time_ns);
	if (event.thread)
		event.gpu.stack = pipeline_stack(host->pipeline, header, size);
	if (raw->flags & GPU_POLLED)
		event.gpu.stack =
			swap_poll_stack(mode, header->tid, 0)
				?: trace_define_stack(host->writer, NULL, 0, TRACE_PARTIAL_BUSY);
	trace_write(host->writer, &event, TRACE_QUEUED);

	if (gpu_in_flight_follow(&mode->in_flight, &event))
		host->trigger(host->context, "a slow GPU job");
	mode->is_busy = mode->in_flight.jobs.count > 0;
	if (host->options->trigger.gpu_fault && fault_cause(&event.gpu))
		host->trigger(host->context, fault_cause(&event.gpu));
}

static void scheduler_tick(void *context, uint64_t decoded_ns)
{
	struct scheduler *mode = context;
	uint64_t now_ns = clock_now();

	if (gpu_in_flight_overdue(&mode->in_flight, decoded_ns))
		mode->host->trigger(mode->host->context, "a slow GPU job");
	if (now_ns >= mode->sensors_due_ns) {
		gpu_sensors_write(mode->sensors, mode->host->writer, now_ns);
		mode->sensors_due_ns = now_ns + GPU_SENSOR_PERIOD_NS;
	}
}

static bool scheduler_has_jobs_in_flight(void *context)
{
	const struct scheduler *mode = context;

	return mode->is_busy;
}

const struct mode_ops scheduler_ops = {
	.create = scheduler_create,
	.attach = scheduler_attach,
	.decode = scheduler_decode,
	.tick = scheduler_tick,
	.in_flight = scheduler_has_jobs_in_flight,
	.detach = scheduler_detach,
	.destroy = scheduler_destroy,
};
