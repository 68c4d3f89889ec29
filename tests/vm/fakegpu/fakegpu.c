// SPDX-License-Identifier: GPL-2.0
/*
 * A GPU made of timers, for a test guest. Its rings are real DRM schedulers, and it fires the real
 * amdgpu module's tracepoints with structs laid out as that module's BTF says (layout.h, made by
 * tests/vm/gpu.py). It cannot be unloaded and frees little: it lives until the guest powers off.
 */
#include "fakegpu.h"
#include "layout.h"

#include <drm/drm_drv.h>
#include <drm/drm_file.h>
#include <drm/drm_ioctl.h>
#include <drm/gpu_scheduler.h>
#include <linux/file.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/slab.h>
#include <linux/sync_file.h>
#include <linux/tracepoint.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#define MAX_FENCES 65536
#define VMID 3
#define TIMEOUT_MS 500
#define GC_HWIP 1

#define FIELD(type, pointer, name) ((type *)((char *)(pointer) + OFFSET_##name))
#define ALLOCATE(size) kzalloc(size, GFP_KERNEL | __GFP_NOFAIL)

/* Calls a tracepoint's probes, as trace_NAME() would inside amdgpu. */
#define FIRE(which, prototype, ...)                                                  \
	do {                                                                         \
		preempt_disable();                                                   \
		((int(*) prototype)tracepoints[which]->iterator)(NULL, __VA_ARGS__); \
		preempt_enable();                                                    \
	} while (0)

enum {
	CS_IOCTL,
	RUN_JOB,
	BO_MOVE,
	VM_FLUSH,
	IV,
	USERQ_FENCE, /* only in new kernels */
	TRACEPOINTS
};

static const char *const tracepoint_names[TRACEPOINTS] = {
	"amdgpu_cs_ioctl", "amdgpu_sched_run_job",    "amdgpu_bo_move", "amdgpu_vm_flush",
	"amdgpu_iv",	   "amdgpu_userq_emit_fence",
};

struct ring {
	void *amdgpu_ring;
	struct drm_gpu_scheduler *scheduler; /* inside amdgpu_ring */
	struct drm_sched_entity entity;
	atomic_t guilty;
	u64 context, seqno;
	struct hrtimer timer;
	spinlock_t lock;
	struct list_head queue; /* of struct work; the first is executing */
};

/* A job as the hardware sees it. */
struct work {
	struct dma_fence fence; /* first, since the last put frees it */
	struct list_head link;
	struct ring *ring;
	u32 duration_us, error;
	struct dma_fence *vmid_fence;
};

static struct tracepoint *tracepoints[TRACEPOINTS];
static struct ring rings[FAKEGPU_RINGS];
static struct dma_fence *fences[MAX_FENCES];
static unsigned int fence_count = 1;
static struct device *card;
static DEFINE_MUTEX(request_lock);
static DEFINE_SPINLOCK(fence_lock);

static const char *fence_name(struct dma_fence *fence)
{
	return "fakegpu";
}

static const struct dma_fence_ops fence_ops = {
	.get_driver_name = fence_name,
	.get_timeline_name = fence_name,
};

/* The hardware */

static void start_first(struct ring *ring)
{
	struct work *work = list_first_entry_or_null(&ring->queue, struct work, link);

	if (work && work->duration_us)
		hrtimer_start(&ring->timer, (u64)work->duration_us * NSEC_PER_USEC,
			      HRTIMER_MODE_REL);
}

static enum hrtimer_restart finish_first(struct hrtimer *timer)
{
	struct ring *ring = container_of(timer, struct ring, timer);
	unsigned long flags;
	struct work *work;

	spin_lock_irqsave(&ring->lock, flags);
	work = list_first_entry_or_null(&ring->queue, struct work, link);
	if (work) {
		list_del(&work->link);
		if (work->error)
			dma_fence_set_error(&work->fence, -work->error);
		dma_fence_signal(&work->fence);
		dma_fence_put(&work->fence);
		start_first(ring);
	}
	spin_unlock_irqrestore(&ring->lock, flags);
	return HRTIMER_NORESTART;
}

/* The scheduler's backend */

static struct work **work_of(struct drm_sched_job *job)
{
	return (struct work **)((char *)job + SIZE_amdgpu_job);
}

static struct dma_fence *run_job(struct drm_sched_job *job)
{
	struct work *work = *work_of(job);
	struct ring *ring = work->ring;
	unsigned long flags;

	if (ring != &rings[FAKEGPU_FOREIGN])
		FIRE(RUN_JOB, (void *, void *), job);
	if (job->s_fence->finished.error)
		return NULL;
	dma_fence_init(&work->fence, &fence_ops, &fence_lock, ring->context, ++ring->seqno);
	dma_fence_get(&work->fence);

	spin_lock_irqsave(&ring->lock, flags);
	list_add_tail(&work->link, &ring->queue);
	if (list_is_singular(&ring->queue))
		start_first(ring);
	spin_unlock_irqrestore(&ring->lock, flags);
	return &work->fence;
}

static void free_job(struct drm_sched_job *job)
{
	drm_sched_job_cleanup(job);
	kfree(job);
}

static struct dma_fence *prepare_job(struct drm_sched_job *job, struct drm_sched_entity *entity)
{
	return xchg(&(*work_of(job))->vmid_fence, NULL);
}

/* As amdgpu's reset of a whole card. Old kernels' scheduler runs the jobs again, or skips them. */
static enum drm_gpu_sched_stat timedout_job(struct drm_sched_job *job)
{
	struct ring *ring = (*work_of(job))->ring;

	if (!RESUBMITS)
		dma_fence_set_error(&job->s_fence->finished, -ETIME);
	drm_sched_stop(ring->scheduler, job);
	drm_sched_increase_karma(job);
	spin_lock_irq(&ring->lock);
	INIT_LIST_HEAD(&ring->queue);
	spin_unlock_irq(&ring->lock);
	if (RESUBMITS)
		drm_sched_resubmit_jobs(ring->scheduler);
	drm_sched_start(ring->scheduler START_ARGUMENT);
	return STAT_RECOVERED;
}

static const struct drm_sched_backend_ops scheduler_ops = {
	.PREPARE_JOB = prepare_job,
	.timedout_job = timedout_job,
	.run_job = run_job,
	.free_job = free_job,
};

/* Requests */

static long keep_fence(struct dma_fence *fence)
{
	fences[fence_count] = fence;
	return fence_count++;
}

static long submit(const struct fakegpu_job *request)
{
	struct drm_sched_job *job;
	struct ring *ring;
	long result;

	if (request->ring >= FAKEGPU_RINGS || request->after[0] >= fence_count ||
	    request->after[1] >= fence_count || request->vmid_after >= fence_count)
		return -EINVAL;
	ring = &rings[request->ring];
	job = ALLOCATE(SIZE_amdgpu_job + sizeof(struct work *));
	result = drm_sched_job_init(job, &ring->entity, JOB_INIT_ARGUMENTS);
	if (result) {
		kfree(job);
		return result;
	}
	*work_of(job) = ALLOCATE(sizeof(struct work));
	(*work_of(job))->ring = ring;
	(*work_of(job))->duration_us = request->duration_us;
	(*work_of(job))->error = request->error;
	(*work_of(job))->vmid_fence = dma_fence_get(fences[request->vmid_after]);
	*FIELD(u32, job, amdgpu_job_pasid) = FAKEGPU_PASID_BASE + task_tgid_nr(current);
	for (int i = 0; i < ARRAY_SIZE(request->after); i++)
		if (request->after[i])
			WARN_ON(drm_sched_job_add_dependency(
				job, dma_fence_get(fences[request->after[i]])));

	drm_sched_job_arm(job);
	result = keep_fence(dma_fence_get(&job->s_fence->finished));
	if (request->ring != FAKEGPU_FOREIGN)
		FIRE(CS_IOCTL, (void *, void *), job);
	drm_sched_entity_push_job(job);
	return result;
}

static long new_fence(void)
{
	static DEFINE_SPINLOCK(lock);
	struct dma_fence *fence = ALLOCATE(sizeof(*fence));

	dma_fence_init(fence, &fence_ops, &lock, dma_fence_context_alloc(1), 1);
	return keep_fence(fence);
}

static long user_fence(unsigned long doorbell)
{
#ifdef SIZE_amdgpu_usermode_queue
	void *queue = ALLOCATE(SIZE_amdgpu_usermode_queue);
	long handle = new_fence();

	*FIELD(u64, queue, amdgpu_usermode_queue_doorbell_index) = doorbell;
	if (tracepoints[USERQ_FENCE])
		FIRE(USERQ_FENCE, (void *, void *, void *, void *), card, queue, fences[handle]);
	kfree(queue);
	return handle;
#else
	return -EOPNOTSUPP;
#endif
}

static long open_sync_file(struct dma_fence *fence)
{
	int fd = get_unused_fd_flags(O_CLOEXEC);

	if (fd >= 0)
		fd_install(fd, sync_file_create(fence)->file);
	return fd;
}

static void move(const struct fakegpu_move *request)
{
	void *buffer = ALLOCATE(SIZE_amdgpu_bo);

	*FIELD(size_t, buffer, amdgpu_bo_tbo_base_size) = request->bytes;
	*FIELD(void *, buffer, amdgpu_bo_tbo_ttm) = request->is_empty ? NULL : buffer;
	FIRE(BO_MOVE, (void *, void *, u32, u32), buffer, request->to, request->from);
	kfree(buffer);
}

static void interrupt(const struct fakegpu_interrupt *request)
{
	void *entry = ALLOCATE(SIZE_amdgpu_iv_entry), *device = vzalloc(SIZE_amdgpu_device);
	const size_t soft = OFFSET_amdgpu_device_irq_ih_soft - OFFSET_amdgpu_device_irq_ih;
	void **ring = FIELD(void *, entry, amdgpu_iv_entry_ih);

	FIELD(u32, device, amdgpu_device_ip_versions)
	[GC_HWIP * HWIP_INSTANCES] = request->gc_version << 16;
	*ring = FIELD(void, device, amdgpu_device_irq_ih);
	*FIELD(u32, entry, amdgpu_iv_entry_client_id) = request->client;
	*FIELD(u32, entry, amdgpu_iv_entry_src_id) = request->source;
	*FIELD(u32, entry, amdgpu_iv_entry_vmid) = VMID;
	*FIELD(u32, entry, amdgpu_iv_entry_pasid) = request->pasid;
	memcpy(FIELD(u32, entry, amdgpu_iv_entry_src_data), request->data, sizeof(request->data));
	FIRE(IV, (void *, unsigned int, void *), 0, entry);
	/* amdgpu may hand any interrupt on to its ring in software. */
	*ring += soft;
	FIRE(IV, (void *, unsigned int, void *), soft / SIZE_amdgpu_ih_ring, entry);
	vfree(device);
	kfree(entry);
}

static long serve_fence(unsigned int command, unsigned long handle)
{
	if (handle >= MAX_FENCES || !fences[handle])
		return -EINVAL;
	if (command == FAKEGPU_WAIT)
		return dma_fence_wait(fences[handle], true);
	if (command == FAKEGPU_SYNC_FILE)
		return open_sync_file(fences[handle]);
	dma_fence_signal(fences[handle]);
	return 0;
}

static long serve_ring(unsigned int command, unsigned long index)
{
	if (index >= FAKEGPU_RINGS)
		return -EINVAL;
	atomic_set(&rings[index].guilty, 0);
	if (command == FAKEGPU_RELEASE)
		hrtimer_start(&rings[index].timer, 0, HRTIMER_MODE_REL);
	else
		FIRE(VM_FLUSH, (void *, void *, unsigned int, u64), rings[index].amdgpu_ring, VMID,
		     0);
	return 0;
}

static long serve(struct file *file, unsigned int command, unsigned long argument)
{
	union {
		struct fakegpu_job job;
		struct fakegpu_move move;
		struct fakegpu_interrupt interrupt;
	} request;
	long result = -ENOSPC;

	if (_IOC_SIZE(command) > sizeof(request) ||
	    copy_from_user(&request, (void __user *)argument, _IOC_SIZE(command)))
		return -EFAULT;

	switch (command) {
	case FAKEGPU_SUBMIT:
	case FAKEGPU_NEW_FENCE:
	case FAKEGPU_USER_FENCE:
		mutex_lock(&request_lock);
		if (fence_count < MAX_FENCES)
			result = command == FAKEGPU_SUBMIT	? submit(&request.job)
				 : command == FAKEGPU_NEW_FENCE ? new_fence()
								: user_fence(argument);
		mutex_unlock(&request_lock);
		return result;
	case FAKEGPU_SIGNAL:
	case FAKEGPU_WAIT:
	case FAKEGPU_SYNC_FILE:
		return serve_fence(command, argument);
	case FAKEGPU_RELEASE:
	case FAKEGPU_FLUSH:
		return serve_ring(command, argument);
	case FAKEGPU_MOVE:
		move(&request.move);
		return 0;
	case FAKEGPU_INTERRUPT:
		interrupt(&request.interrupt);
		return 0;
	default:
		return -ENOTTY;
	}
}

/* Setting up */

static int find_tracepoints(struct notifier_block *block, unsigned long state, void *data)
{
	struct module *module = ((struct tp_module *)data)->mod;

	if (state != MODULE_STATE_COMING || strcmp(module->name, "amdgpu"))
		return NOTIFY_OK;
	for (unsigned int i = 0; i < module->num_tracepoints; i++) {
		struct tracepoint *tracepoint = tracepoint_ptr_deref(&module->tracepoints_ptrs[i]);
		int which = match_string(tracepoint_names, TRACEPOINTS, tracepoint->name);

		if (which >= 0)
			tracepoints[which] = tracepoint;
	}
	return NOTIFY_OK;
}

/* A device that only seems to be bound: it is on no bus. */
static struct device *new_device(const char *name, const char *driver_name)
{
	struct device *device = ALLOCATE(sizeof(*device));

	device_initialize(device);
	WARN_ON(dev_set_name(device, "%s", name));
	device->driver = ALLOCATE(sizeof(*device->driver));
	device->driver->name = driver_name;
	return device;
}

static int ring_init(struct ring *ring, struct device *device, const char *name)
{
	struct drm_sched_init_args arguments = {
		.ops = &scheduler_ops,
		.credit_limit = 2,
		.timeout = ring == &rings[FAKEGPU_COMPUTE] ? msecs_to_jiffies(TIMEOUT_MS)
							   : MAX_SCHEDULE_TIMEOUT,
		.name = name,
		.dev = device,
#ifdef HAVE_NUM_RQS
		.num_rqs = DRM_SCHED_PRIORITY_COUNT,
#endif
	};

	ring->amdgpu_ring = ALLOCATE(SIZE_amdgpu_ring);
	strscpy(FIELD(char, ring->amdgpu_ring, amdgpu_ring_name), name, 16);
	*FIELD(void *, ring->amdgpu_ring, amdgpu_ring_funcs) = ALLOCATE(PAGE_SIZE);
	ring->scheduler = FIELD(struct drm_gpu_scheduler, ring->amdgpu_ring, amdgpu_ring_sched);
	ring->context = dma_fence_context_alloc(1);
	spin_lock_init(&ring->lock);
	INIT_LIST_HEAD(&ring->queue);
#ifdef HAVE_HRTIMER_SETUP
	hrtimer_setup(&ring->timer, finish_first, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
#else
	hrtimer_init(&ring->timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL);
	ring->timer.function = finish_first;
#endif
	return drm_sched_init(ring->scheduler, &arguments)
		       ?: drm_sched_entity_init(&ring->entity, DRM_SCHED_PRIORITY_NORMAL,
						&ring->scheduler, 1, &ring->guilty);
}

/* For the kernel's own sync objects. */
static int add_render_node(void)
{
	static const struct file_operations file_ops = {
		.open = drm_open,
		.release = drm_release,
		.unlocked_ioctl = drm_ioctl,
#ifdef FOP_UNSIGNED_OFFSET
		.fop_flags = FOP_UNSIGNED_OFFSET,
#endif
	};
	static const struct drm_driver driver = {
		.driver_features = DRIVER_RENDER | DRIVER_SYNCOBJ | DRIVER_SYNCOBJ_TIMELINE,
		.fops = &file_ops,
		.name = "fakegpu",
		.desc = "A GPU made of timers",
	};
	struct platform_device *parent = platform_device_register_simple("fakegpu", -1, NULL, 0);
	struct drm_device *device =
		IS_ERR(parent) ? ERR_CAST(parent) : drm_dev_alloc(&driver, &parent->dev);

	return IS_ERR(device) ? PTR_ERR(device) : drm_dev_register(device, 0);
}

static int __init fakegpu_init(void)
{
	static const struct file_operations file_ops = { .unlocked_ioctl = serve };
	static struct miscdevice node = { MISC_DYNAMIC_MINOR, "fakegpu", &file_ops };
	struct notifier_block finder = { .notifier_call = find_tracepoints };

	card = new_device("0000:03:00.0", "amdgpu");
	BUILD_BUG_ON(OFFSET_amdgpu_job_base != 0);
	/* Registering replays the modules that are already loaded. */
	register_tracepoint_module_notifier(&finder);
	unregister_tracepoint_module_notifier(&finder);
	for (int i = 0; i < USERQ_FENCE; i++)
		if (!tracepoints[i])
			return -ENODEV;

	return ring_init(&rings[FAKEGPU_GFX], card, "gfx_0.0.0") ?:
		ring_init(&rings[FAKEGPU_SDMA], card, "sdma0") ?:
		ring_init(&rings[FAKEGPU_FOREIGN], new_device("0000:00:02.0", "other"), "rcs0") ?:
		ring_init(&rings[FAKEGPU_COMPUTE], card, "comp_1.0.0") ?:
		add_render_node() ?: misc_register(&node);
}

module_init(fakegpu_init);
MODULE_DESCRIPTION("A GPU made of timers, for testing tracectl");
MODULE_LICENSE("GPL");
