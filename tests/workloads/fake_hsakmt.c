/*
 * Stands in for libhsakmt under the real HSA runtime: one gfx900 whose memory is the host's, and
 * whose queues are threads. They copy and signal as a card does, but run no kernel of the
 * program's: a dispatch takes a millisecond for each layer of its grid after the first. For each
 * packet that they stamp, "QUEUE INDEX START_NS END_NS" is appended to the file $FAKE_GPU_LOG.
 */
#include "fake_kfd.h"

#include <fcntl.h>
#include <hsa/amd_hsa_kernel_code.h>
#include <hsa/amd_hsa_signal.h>
#include <hsakmttypes.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define GPU_NODE 1
#define MAX_BLOCKS 4096
#define ALIGNMENT (2 << 20)
#define IDLE_US 100
#define PATIENCE_US 500000

#define LOAD(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(place, value, __ATOMIC_RELEASE)

struct queue {
	pthread_t thread;
	void *ring;
	uint64_t size;
	uint64_t doorbell, *read_index;
	uint64_t own_read_index, own_write_index;
	bool is_closing;
};

static HsaPointerInfo blocks[MAX_BLOCKS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t interrupt = PTHREAD_COND_INITIALIZER;
static int log_fd = -1;

/* The topology */

HSAKMT_STATUS hsaKmtOpenKFD(void)
{
	log_fd = open(getenv("FAKE_GPU_LOG") ?: "/dev/null", O_WRONLY | O_CREAT | O_APPEND, 0644);
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtGetVersion(HsaVersionInfo *version)
{
	*version = (HsaVersionInfo){ 1, 11 };
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtAcquireSystemProperties(HsaSystemProperties *system)
{
	*system = (HsaSystemProperties){ .NumNodes = 2 };
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtGetNodeProperties(HSAuint32 node, HsaNodeProperties *properties)
{
	static const HsaNodeProperties cpu = {
		.NumCPUCores = 2, .NumCaches = 1, .NumMemoryBanks = 1, .NumIOLinks = 1
	};
	static const HsaNodeProperties gpu = {
		.NumFComputeCores = 16,
		.NumMemoryBanks = 3,
		.NumCaches = 1,
		.NumIOLinks = 1,
		.Capability.ui32.DoorbellType = 2,
		.MaxWavesPerSIMD = 10,
		.LDSSizeInKB = 64,
		.WaveFrontSize = 64,
		.NumShaderBanks = 1,
		.NumArrays = 1,
		.NumCUPerArray = 4,
		.NumSIMDPerCU = 4,
		.MaxSlotsScratchCU = 32,
		.EngineId.ui32 = { .uCode = 500, .Major = 9 },
		.VendorId = 0x1002,
		.DeviceId = 0x687f,
		.MaxEngineClockMhzFCompute = 1500,
		.NumSdmaEngines = 2,
		.NumSdmaQueuesPerEngine = 2,
		.NumCpQueues = 24,
	};

	*properties = node == GPU_NODE ? gpu : cpu;
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtGetNodeMemoryProperties(HSAuint32 node, HSAuint32 count,
					    HsaMemoryProperties *banks)
{
	static const HsaMemoryProperties host = { HSA_HEAPTYPE_SYSTEM, .SizeInBytes = 1ULL << 32 };
	static const HsaMemoryProperties card[] = {
		{ HSA_HEAPTYPE_FRAME_BUFFER_PRIVATE, .SizeInBytes = 1ULL << 32, .Width = 2048 },
		{ HSA_HEAPTYPE_GPU_LDS, .SizeInBytes = 1 << 16, .VirtualBaseAddress = 1ULL << 48 },
		{ HSA_HEAPTYPE_GPU_SCRATCH, .SizeInBytes = 1ULL << 32,
		  .VirtualBaseAddress = 2ULL << 48 },
	};

	memcpy(banks, node == GPU_NODE ? card : &host, count * sizeof(*banks));
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtGetNodeCacheProperties(HSAuint32 node, HSAuint32 processor, HSAuint32 count,
					   HsaCacheProperties *caches)
{
	(void)processor;
	for (HSAuint32 i = 0; i < count; i++)
		caches[i] = (HsaCacheProperties){
			.CacheLevel = 1,
			.CacheSize = 16,
			.CacheLineSize = 64,
			.CacheType.ui32 = { .Data = 1, .CPU = !node, .HSACU = node }
		};
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtGetNodeIoLinkProperties(HSAuint32 node, HSAuint32 count,
					    HsaIoLinkProperties *links)
{
	for (HSAuint32 i = 0; i < count; i++)
		links[i] = (HsaIoLinkProperties){ HSA_IOLINKTYPE_PCIEXPRESS, .NodeFrom = node,
						  .NodeTo = !node, .Weight = 20 };
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtGetXNACKMode(HSAint32 *enabled)
{
	*enabled = 0;
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtGetClockCounters(HSAuint32 node, HsaClockCounters *counters)
{
	uint64_t now_ns = fake_boot_ns();

	*counters = (HsaClockCounters){ node == GPU_NODE ? fake_ticks(now_ns) : 0, now_ns, now_ns,
					1000000000 };
	return HSAKMT_STATUS_SUCCESS;
}

/* Memory */

/* The lock is held. NULL finds a free entry. */
static HsaPointerInfo *find_block(const void *address)
{
	for (HsaPointerInfo *block = blocks; block < blocks + MAX_BLOCKS; block++)
		if ((uintptr_t)address - (uintptr_t)block->CPUAddress < (block->SizeInBytes ?: 1))
			return block;
	return NULL;
}

HSAKMT_STATUS hsaKmtAllocMemory(HSAuint32 node, HSAuint64 size, HsaMemFlags flags, void **address)
{
	static const HSAuint32 mapped_on = GPU_NODE;
	char *start = mmap(NULL, size + ALIGNMENT, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (start == MAP_FAILED)
		return HSAKMT_STATUS_NO_MEMORY;
	*address = start + -(uintptr_t)start % ALIGNMENT;
	pthread_mutex_lock(&lock);
	*find_block(NULL) = (HsaPointerInfo){ .Type = HSA_POINTER_ALLOCATED,
					      .Node = node,
					      .MemFlags = flags,
					      .CPUAddress = *address,
					      .GPUAddress = (uintptr_t)*address,
					      .SizeInBytes = size,
					      .NMappedNodes = 1,
					      .MappedNodes = &mapped_on };
	pthread_mutex_unlock(&lock);
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtFreeMemory(void *address, HSAuint64 size)
{
	pthread_mutex_lock(&lock);
	*find_block(address) = (HsaPointerInfo){ 0 };
	pthread_mutex_unlock(&lock);
	munmap(address, size);
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtQueryPointerInfo(const void *address, HsaPointerInfo *info)
{
	const HsaPointerInfo *block;

	pthread_mutex_lock(&lock);
	block = address ? find_block(address) : NULL;
	*info = block ? *block : (HsaPointerInfo){ HSA_POINTER_UNKNOWN };
	pthread_mutex_unlock(&lock);
	return block ? HSAKMT_STATUS_SUCCESS : HSAKMT_STATUS_ERROR;
}

HSAKMT_STATUS hsaKmtMapMemoryToGPU(void *address, HSAuint64 size, HSAuint64 *on_gpu)
{
	if (on_gpu)
		*on_gpu = (uintptr_t)address;
	return size ? HSAKMT_STATUS_SUCCESS : HSAKMT_STATUS_INVALID_PARAMETER;
}

HSAKMT_STATUS hsaKmtMapMemoryToGPUNodes(void *address, HSAuint64 size, HSAuint64 *on_gpu,
					HsaMemMapFlags flags, HSAuint64 count, HSAuint32 *nodes)
{
	(void)flags, (void)count, (void)nodes;
	return hsaKmtMapMemoryToGPU(address, size, on_gpu);
}

/* Events. The runtime looks at its signals after each wait, so any interrupt ends all waits. */

HSAKMT_STATUS hsaKmtCreateEvent(HsaEventDescriptor *description, bool manual, bool is_set,
				HsaEvent **event)
{
	(void)manual, (void)is_set;
	*event = calloc(1, sizeof(**event));
	(*event)->EventData.EventType = description->EventType;
	(*event)->EventData.HWData2 = (uintptr_t) & (*event)->EventData.HWData1;
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtDestroyEvent(HsaEvent *event)
{
	free(event);
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtSetEvent(HsaEvent *event)
{
	(void)event;
	pthread_cond_broadcast(&interrupt);
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtWaitOnEvent(HsaEvent *event, HSAuint32 milliseconds)
{
	struct timespec until;

	(void)event;
	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_nsec += milliseconds ? 2000000 : 0;
	until.tv_sec += until.tv_nsec / 1000000000;
	until.tv_nsec %= 1000000000;
	pthread_mutex_lock(&lock);
	pthread_cond_timedwait(&interrupt, &lock, &until);
	pthread_mutex_unlock(&lock);
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtWaitOnMultipleEvents(HsaEvent *events[], HSAuint32 count, bool all,
					 HSAuint32 milliseconds)
{
	(void)count, (void)all;
	return hsaKmtWaitOnEvent(events[0], milliseconds);
}

/* The compute engine */

static const amd_queue_t *runtime_queue(const struct queue *queue)
{
	return (void *)((char *)queue->read_index - offsetof(amd_queue_t, read_dispatch_id));
}

static void await_dependencies(struct queue *queue, const hsa_barrier_and_packet_t *packet)
{
	for (int i = 0; i < 5; i++) {
		const amd_signal_t *signal = (const amd_signal_t *)packet->dep_signal[i].handle;

		while (signal && signal->value && !LOAD(&queue->is_closing))
			usleep(IDLE_US);
	}
}

/* The runtime loads code with a kernel of its own, known by its empty header and its registers. */
static void run_aligned_copy(const hsa_kernel_dispatch_packet_t *packet)
{
	const amd_kernel_code_t *code = (const amd_kernel_code_t *)packet->kernel_object;
	char *const *arguments = packet->kernarg_address;
	HsaPointerInfo info;

	if (hsaKmtQueryPointerInfo(code, &info) == HSAKMT_STATUS_SUCCESS && info.Node != GPU_NODE &&
	    !code->amd_machine_kind && code->kernel_code_entry_byte_offset == sizeof(*code) &&
	    AMD_HSA_BITS_GET(code->compute_pgm_rsrc1,
			     AMD_COMPUTE_PGM_RSRC_ONE_GRANULATED_WAVEFRONT_SGPR_COUNT) == 3)
		memmove(arguments[1], arguments[0], arguments[8] - arguments[0]);
}

static void run_packet(struct queue *queue, hsa_kernel_dispatch_packet_t *packet, uint64_t index)
{
	amd_signal_t *signal = (amd_signal_t *)packet->completion_signal.handle;
	uint64_t start_ns = fake_boot_ns(), end_ns;
	bool stamps = signal && runtime_queue(queue)->queue_properties &
					AMD_QUEUE_PROPERTIES_ENABLE_PROFILING;
	int type = packet->header & 0xff;

	if (stamps)
		STORE(&signal->start_ts, fake_ticks(start_ns));
	if (type == HSA_PACKET_TYPE_BARRIER_AND)
		await_dependencies(queue, (const hsa_barrier_and_packet_t *)packet);
	if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH && packet->grid_size_z > 1)
		usleep((packet->grid_size_z - 1) * 1000);
	if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH)
		run_aligned_copy(packet);
	end_ns = fake_boot_ns();
	STORE(&packet->header, HSA_PACKET_TYPE_INVALID);
	STORE(queue->read_index, index + 1);
	if (stamps) {
		dprintf(log_fd, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
			runtime_queue(queue)->hsa_queue.id, index, start_ns, end_ns);
		STORE(&signal->end_ts, fake_ticks(end_ns));
	}
	if (!signal)
		return;
	__atomic_fetch_sub(&signal->value, 1, __ATOMIC_RELEASE);
	hsaKmtSetEvent(NULL);
}

static void *run_compute(void *context)
{
	struct queue *queue = context;
	hsa_kernel_dispatch_packet_t *ring = queue->ring;
	uint64_t next = 0, rung = 0;
	int stuck_us = 0;

	while (!LOAD(&queue->is_closing)) {
		hsa_kernel_dispatch_packet_t *packet = &ring[next % (queue->size / sizeof(*ring))];
		bool is_written = (LOAD(&packet->header) & 0xff) != HSA_PACKET_TYPE_INVALID;
		uint64_t doorbell = LOAD(&queue->doorbell) + 1;

		rung = doorbell > rung ? doorbell : rung;
		/* Threads may ring out of order, and a word of memory keeps only the last ring. */
		if (is_written && (next < rung || stuck_us > PATIENCE_US)) {
			run_packet(queue, packet, next++);
			continue;
		}
		stuck_us = is_written ? stuck_us + IDLE_US : 0;
		usleep(IDLE_US);
	}
	return NULL;
}

/* The copy engine */

enum {
	NOP,
	COPY,
	FENCE = 5,
	TRAP,
	POLL = 8,
	ATOMIC = 10,
	TIMESTAMP = 13
};

static void *address_at(const uint32_t *words)
{
	return (void *)(words[0] | (uintptr_t)words[1] << 32);
}

/* Returns the command's length in words, or 0 if it has to wait. */
static int run_command(const uint32_t *words)
{
	switch (words[0] & 0xff) {
	case NOP:
		return 1;
	case COPY:
		memmove(address_at(words + 5), address_at(words + 3), (words[1] & 0x3fffff) + 1);
		return 7;
	case FENCE:
		STORE((uint32_t *)address_at(words + 1), words[3]);
		return 4;
	case TRAP:
		hsaKmtSetEvent(NULL);
		return 2;
	case POLL:
		return words[0] >> 31 && LOAD((uint32_t *)address_at(words + 1)) != words[3] ? 0
											     : 6;
	case ATOMIC:
		__atomic_fetch_sub((int64_t *)address_at(words + 1), 1, __ATOMIC_RELEASE);
		return 8;
	case TIMESTAMP:
		STORE((uint64_t *)address_at(words + 1), fake_ticks(fake_boot_ns()));
		return 3;
	default:
		abort();
	}
}

static void *run_copies(void *context)
{
	struct queue *queue = context;
	uint64_t at = 0;

	while (!LOAD(&queue->is_closing)) {
		int words = at < LOAD(&queue->doorbell)
				    ? run_command((uint32_t *)queue->ring + at % queue->size / 4)
				    : 0;

		at += words * sizeof(uint32_t);
		STORE(queue->read_index, at);
		if (!words)
			usleep(10 * IDLE_US);
	}
	return NULL;
}

HSAKMT_STATUS hsaKmtCreateQueue(HSAuint32 node, HSA_QUEUE_TYPE type, HSAuint32 percentage,
				HSA_QUEUE_PRIORITY priority, void *ring, HSAuint64 size,
				HsaEvent *event, HsaQueueResource *resource)
{
	struct queue *queue = calloc(1, sizeof(*queue));
	bool computes = type == HSA_QUEUE_COMPUTE_AQL;

	(void)node, (void)percentage, (void)priority, (void)event;
	if (!computes) {
		resource->Queue_read_ptr_aql = &queue->own_read_index;
		resource->Queue_write_ptr_aql = &queue->own_write_index;
	}
	*queue = (struct queue){ .ring = ring,
				 .size = size,
				 .doorbell = computes ? UINT64_MAX : 0,
				 .read_index = resource->Queue_read_ptr_aql };
	resource->Queue_DoorBell_aql = &queue->doorbell;
	resource->QueueId = (uintptr_t)queue;
	pthread_create(&queue->thread, NULL, computes ? run_compute : run_copies, queue);
	return HSAKMT_STATUS_SUCCESS;
}

HSAKMT_STATUS hsaKmtDestroyQueue(HSA_QUEUEID id)
{
	struct queue *queue = (struct queue *)id;

	STORE(&queue->is_closing, true);
	pthread_join(queue->thread, NULL);
	free(queue);
	return HSAKMT_STATUS_SUCCESS;
}

/* The rest, whose arguments do not matter. */

#define ANSWER(name, status)                   \
	HSAKMT_STATUS hsaKmt##name(void)       \
	{                                      \
		return HSAKMT_STATUS_##status; \
	}

ANSWER(CloseKFD, SUCCESS)
ANSWER(DeregisterMemory, SUCCESS)
ANSWER(GetTileConfig, SUCCESS)
ANSWER(RegisterMemoryWithFlags, SUCCESS)
ANSWER(ReleaseSystemProperties, SUCCESS)
ANSWER(RuntimeDisable, SUCCESS)
ANSWER(SetMemoryPolicy, SUCCESS)
ANSWER(SetMemoryUserData, SUCCESS)
ANSWER(SetQueueCUMask, SUCCESS)
ANSWER(SetTrapHandler, SUCCESS)
ANSWER(UnmapMemoryToGPU, SUCCESS)
ANSWER(UpdateQueue, SUCCESS)
ANSWER(AllocQueueGWS, NOT_SUPPORTED)
ANSWER(RegisterGraphicsHandleToNodes, NOT_SUPPORTED)
ANSWER(RegisterSharedHandle, NOT_SUPPORTED)
ANSWER(RegisterSharedHandleToNodes, NOT_SUPPORTED)
ANSWER(RuntimeEnable, NOT_SUPPORTED)
ANSWER(SVMGetAttr, NOT_SUPPORTED)
ANSWER(SVMSetAttr, NOT_SUPPORTED)
ANSWER(SetXNACKMode, NOT_SUPPORTED)
ANSWER(ShareMemory, NOT_SUPPORTED)
