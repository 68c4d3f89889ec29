/* Joins the mode's two halves, either of which may be missing. */
#include "modes/gpu/gpu.h"

#include "base/alloc.h"
#include "bpf/abi/events_gpu.h"
#include "bpf/abi/events_gpu_rocm.h"
#include "modes/gpu/rocm/rocm.h"
#include "modes/gpu/scheduler.h"

#define RING_SIZE (4 << 20)

struct gpu_mode {
	void *scheduler, *rocm;
	bool scheduler_is_attached;
};

static void gpu_destroy(void *context)
{
	AUTO_FREE struct gpu_mode *mode = context;

	if (mode->scheduler)
		scheduler_ops.destroy(mode->scheduler);
	if (mode->rocm)
		rocm_ops.destroy(mode->rocm);
}

static int gpu_create(const struct mode_host *host, void **out, struct error *error)
{
	struct gpu_mode *mode = xcalloc(1, sizeof(*mode));
	int r = scheduler_ops.create(host, &mode->scheduler, error);

	if ((r == 0 || r == -ENODEV) && rocm_ops.create(host, &mode->rocm, NULL) == 0 && r < 0) {
		notify(host->notifier, "going on with ROCm alone, without the scheduler's jobs: %s",
		       error->text);
		r = 0;
	}
	if (r < 0)
		gpu_destroy(mode);
	else
		*out = mode;
	return r;
}

static void gpu_changed(void *context, const struct target_change *change)
{
	struct gpu_mode *mode = context;

	if (mode->rocm)
		rocm_ops.changed(mode->rocm, change);
}

static int gpu_prepare(void *context, struct error *error)
{
	struct gpu_mode *mode = context;

	return mode->rocm ? rocm_ops.prepare(mode->rocm, error) : 0;
}

static int gpu_attach(void *context, struct error *error)
{
	struct gpu_mode *mode = context;
	int r = 0;

	if (mode->scheduler && !mode->scheduler_is_attached)
		r = scheduler_ops.attach(mode->scheduler, error);
	mode->scheduler_is_attached = r == 0;
	return r == 0 && mode->rocm ? rocm_ops.attach(mode->rocm, error) : r;
}

static void gpu_maintain(void *context)
{
	struct gpu_mode *mode = context;

	if (mode->rocm)
		rocm_ops.maintain(mode->rocm);
}

static void gpu_catch_up(void *context)
{
	struct gpu_mode *mode = context;

	if (mode->rocm)
		rocm_ops.catch_up(mode->rocm);
}

static bool gpu_has_work_in_flight(void *context)
{
	struct gpu_mode *mode = context;

	return (mode->scheduler && scheduler_ops.in_flight(mode->scheduler)) ||
	       (mode->rocm && rocm_ops.in_flight(mode->rocm));
}

static void gpu_detach(void *context)
{
	struct gpu_mode *mode = context;

	if (mode->scheduler)
		scheduler_ops.detach(mode->scheduler);
	mode->scheduler_is_attached = false;
	if (mode->rocm)
		rocm_ops.detach(mode->rocm);
}

static void gpu_decode(void *context, const struct event_header *event, size_t size)
{
	struct gpu_mode *mode = context;

	if (event->kind >= ROCM_EVENT_PACKET)
		rocm_ops.decode(mode->rocm, event, size);
	else
		scheduler_ops.decode(mode->scheduler, event, size);
}

static void gpu_tick(void *context, uint64_t decoded_ns)
{
	struct gpu_mode *mode = context;

	if (mode->scheduler)
		scheduler_ops.tick(mode->scheduler, decoded_ns);
	if (mode->rocm)
		rocm_ops.tick(mode->rocm, decoded_ns);
}

static void gpu_summarize(void *context, enum mode_summary why, uint64_t now_ns)
{
	struct gpu_mode *mode = context;

	if (mode->rocm)
		rocm_ops.summarize(mode->rocm, why, now_ns);
}

static struct mode_needs gpu_needs(const struct capture_options *options)
{
	return (struct mode_needs){ RING_SIZE,
				    options->target == TARGET_ALL ? WATCH_STEADY : WATCH_EAGER,
				    .has_stacks = true };
}

static size_t gpu_stack_offset(const struct event_header *event)
{
	if (event->kind == ROCM_EVENT_KERNEL)
		return sizeof(struct rocm_kernel_event);
	return event->kind >= ROCM_EVENT_PACKET ? sizeof(struct rocm_packet_event)
						: sizeof(struct gpu_event);
}

const struct mode_ops gpu_ops = {
	.needs = gpu_needs,
	.stack_offset = gpu_stack_offset,
	.create = gpu_create,
	.changed = gpu_changed,
	.prepare = gpu_prepare,
	.attach = gpu_attach,
	.maintain = gpu_maintain,
	.catch_up = gpu_catch_up,
	.in_flight = gpu_has_work_in_flight,
	.detach = gpu_detach,
	.destroy = gpu_destroy,
	.decode = gpu_decode,
	.tick = gpu_tick,
	.summarize = gpu_summarize,
};
