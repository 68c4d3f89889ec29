#include "target/sideband.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "target/cpu_events.h"

#include <limits.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <time.h>

#define DATA_SIZE ((size_t)128 * 1024)

/* Each record ends in its time. */
union record {
	struct perf_event_header header;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		char name[16];
	} comm;
	struct {
		struct perf_event_header header;
		uint32_t pid, tid;
		uint64_t address, length, offset;
		uint32_t major, minor;
		uint64_t inode, generation;
		uint32_t protection, flags;
		char path[PATH_MAX + sizeof(uint64_t)];
	} map;
};

struct sideband {
	struct cpu_events events;
	int epoll_fd;
	VEC(struct perf_event_mmap_page *) rings; /* by CPU */
};

static int map_ring(void *context, int cpu, int fd, struct error *error)
{
	struct sideband *sideband = context;
	struct epoll_event wanted = { .events = EPOLLIN };
	void *ring;

	if (epoll_ctl(sideband->epoll_fd, EPOLL_CTL_ADD, fd, &wanted) < 0)
		return error_set(error, errno, "cannot watch for new mappings: %m");
	ring = mmap(NULL, getpagesize() + DATA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		return error_set(error, errno,
				 "cannot map a perf buffer: %m; raise kernel.perf_event_mlock_kb, "
				 "or run with CAP_IPC_LOCK");
	vec_extend(&sideband->rings, (size_t)cpu + 1);
	sideband->rings.items[cpu] = ring;
	return 0;
}

static void unmap_ring(void *context, int cpu)
{
	struct sideband *sideband = context;

	munmap(TAKE(sideband->rings.items[cpu]), getpagesize() + DATA_SIZE);
}

int sideband_new(int epoll_fd, struct sideband **out, struct error *error)
{
	struct sideband *sideband = xcalloc(1, sizeof(*sideband));
	int r;

	sideband->epoll_fd = epoll_fd;
	sideband->events = (struct cpu_events){
		.attr = { .type = PERF_TYPE_SOFTWARE,
			  .config = PERF_COUNT_SW_DUMMY,
			  .sample_type = PERF_SAMPLE_TIME,
			  .sample_id_all = 1,
			  .mmap = 1,
			  .mmap2 = 1,
			  .comm = 1,
			  .comm_exec = 1,
			  .use_clockid = 1,
			  .clockid = CLOCK_MONOTONIC,
			  .watermark = 1,
			  .wakeup_watermark = 1 },
		.what = "a perf event",
		.opened = map_ring,
		.closing = unmap_ring,
		.context = sideband,
	};
	r = sideband_update(sideband, error);
	if (r < 0) {
		sideband_free(sideband);
		return r;
	}
	*out = sideband;
	return 0;
}

void sideband_free(struct sideband *sideband)
{
	if (!sideband)
		return;
	cpu_events_close(&sideband->events);
	vec_free(&sideband->rings);
	free(sideband);
}

int sideband_update(struct sideband *sideband, struct error *error)
{
	return cpu_events_update(&sideband->events, error);
}

static bool translate(const union record *in, struct sideband_record *out)
{
	*out = (struct sideband_record){ .pid = in->comm.pid, .tid = in->comm.tid, .map.path = "" };
	memcpy(&out->time_ns, (const char *)in + in->header.size - sizeof(uint64_t),
	       sizeof(uint64_t));
	switch (in->header.type) {
	case PERF_RECORD_MMAP2:
		out->kind = SIDEBAND_MAP;
		out->map = (struct map_report){ .start = in->map.address,
						.end = in->map.address + in->map.length,
						.offset = in->map.offset,
						.device = makedev(in->map.major, in->map.minor),
						.inode = in->map.inode,
						.path = in->map.path };
		return true;
	case PERF_RECORD_COMM:
		out->kind = in->header.misc & PERF_RECORD_MISC_COMM_EXEC ? SIDEBAND_EXEC
									 : SIDEBAND_NAME;
		out->map.path = in->comm.name;
		return true;
	case PERF_RECORD_LOST:
		out->kind = SIDEBAND_LOST;
		return true;
	default:
		return false;
	}
}

static void read_ring(struct perf_event_mmap_page *ring,
		      void (*visit)(void *context, const struct sideband_record *record),
		      void *context)
{
	uint64_t head = __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE), tail = ring->data_tail;
	const char *data = (const char *)ring + getpagesize();
	uint64_t first = tail;

	while (tail < head) {
		size_t at = tail % DATA_SIZE;
		size_t size = ((const struct perf_event_header *)(data + at))->size;
		size_t before_wrap = MIN(size, DATA_SIZE - at);
		struct sideband_record translated;
		union record record;

		tail += size;
		if (size > sizeof(record))
			continue;
		memcpy(&record, data + at, before_wrap);
		memcpy((char *)&record + before_wrap, data, size - before_wrap);
		if (translate(&record, &translated))
			visit(context, &translated);
	}
	__atomic_store_n(&ring->data_tail, tail, __ATOMIC_SEQ_CST);
	/* perf tells of a loss only with the CPU's next record, which on a quiet host may not come.
	 */
	if (__atomic_load_n(&ring->data_head, __ATOMIC_SEQ_CST) - first >
	    DATA_SIZE - sizeof(union record))
		visit(context, &(struct sideband_record){ .kind = SIDEBAND_LOST, .map.path = "" });
}

void sideband_read(struct sideband *sideband,
		   void (*visit)(void *context, const struct sideband_record *record),
		   void *context)
{
	vec_foreach(ring, &sideband->rings)
		if (*ring)
			read_ring(*ring, visit, context);
}
