#include "pipeline/ring.h"

#include "base/alloc.h"
#include "base/error.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Small enough to stay in the cache, and for malloc not to go to the kernel for. */
#define BATCH_BYTES (96 * 1024)

int ring_map(int map_fd, size_t size, struct ring *ring)
{
	size_t page = getpagesize();
	void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, map_fd, 0);
	uint8_t *producer;

	if (consumer == MAP_FAILED)
		return negative_errno(errno);
	producer = mmap(NULL, page + size, PROT_READ, MAP_SHARED, map_fd, page);
	if (producer == MAP_FAILED) {
		int r = negative_errno(errno);

		munmap(consumer, page);
		return r;
	}
	*ring = (struct ring){ consumer, (const uint64_t *)producer, producer + page, size };
	return 0;
}

void ring_unmap(struct ring *ring)
{
	if (!ring->consumed)
		return;
	munmap(ring->consumed, getpagesize());
	munmap((void *)ring->produced, getpagesize() + ring->size);
	*ring = (struct ring){ 0 };
}

struct batch *ring_take(struct ring *ring)
{
	uint64_t start = *ring->consumed, end = start;
	uint64_t produced = __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE);
	size_t mask = ring->size - 1, before_wrap;
	struct batch *batch;

	while (end < produced && end - start < BATCH_BYTES) {
		uint32_t word = __atomic_load_n((const uint32_t *)(ring->data + (end & mask)),
						__ATOMIC_ACQUIRE);

		if (word & BPF_RINGBUF_BUSY_BIT)
			break;
		end += ring_record_span(word);
	}
	if (end == start)
		return NULL;

	batch = xmalloc(sizeof(*batch) + (end - start));
	batch->next = NULL;
	batch->size = end - start;
	before_wrap = MIN(batch->size, ring->size - (start & mask));
	memcpy(batch->data, ring->data + (start & mask), before_wrap);
	memcpy(batch->data + before_wrap, ring->data, batch->size - before_wrap);
	__atomic_store_n(ring->consumed, end, __ATOMIC_RELEASE);
	return batch;
}

void batch_visit(const struct batch *batch, size_t at, event_visitor visit, void *context)
{
	for (; (at = batch_seek_event(batch, at)) < batch->size; at = batch_skip(batch, at))
		visit(context, batch_event(batch, at), batch_word(batch, at));
}

void batches_free(struct batch *batch)
{
	for (struct batch *next; batch; batch = next) {
		next = batch->next;
		free(batch);
	}
}
