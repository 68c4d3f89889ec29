#include "trace/sink.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/io.h"

#include <libdeflate.h>
#include <limits.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#define PIPE_POLL_MS 100

/* Costs are averaged over about this many chunks, of at least this size. */
#define COST_MEMORY 32
#define COST_SIZE_MIN 256

enum level {
	LEVEL_STORED = 0,
	LEVEL_FAST = 1,
	LEVEL_SMALL = 6,
};

struct sink {
	int fd;
	bool is_pipe;
	const atomic_bool *abandoned;
	uint32_t file_id, sequence;
	struct libdeflate_compressor *compressors[LEVEL_SMALL + 1]; /* made when first needed */
	double deflate_cost, write_cost; /* recent nanoseconds per byte */
	VEC(uint8_t) bytes;
};

struct sink *sink_new(int fd, const atomic_bool *abandoned)
{
	struct sink *sink = xcalloc(1, sizeof(*sink));

	sink->fd = fd;
	sink->abandoned = abandoned;
	sink->file_id = hash_u64(clock_read(CLOCK_REALTIME) ^ (uintptr_t)sink);
	return sink;
}

/* A pipe that polls as writable takes PIPE_BUF bytes without blocking. */
static int write_pipe(struct sink *sink, const uint8_t *data, size_t size)
{
	struct pollfd wanted = { .fd = sink->fd, .events = POLLOUT };

	while (size) {
		ssize_t n;

		if (*sink->abandoned)
			return -ECANCELED;
		if (poll(&wanted, 1, PIPE_POLL_MS) <= 0)
			continue;
		n = write(sink->fd, data, MIN(size, PIPE_BUF));
		if (n < 0 && errno != EAGAIN && errno != EINTR)
			return negative_errno(errno);
		data += MAX(n, 0);
		size -= MAX(n, 0);
	}
	return 0;
}

static int start_file(struct sink *sink)
{
	struct trace_preamble preamble = { .version = TRACE_FORMAT_VERSION,
					   .file_id = sink->file_id };
	struct stat status;

	if (fstat(sink->fd, &status) < 0)
		return negative_errno(errno);
	sink->is_pipe = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode);
	memcpy(preamble.magic, TRACE_MAGIC, sizeof(preamble.magic));
	vec_extend(&sink->bytes, sizeof(preamble));
	memcpy(sink->bytes.items, &preamble, sizeof(preamble));
	return 0;
}

static void append_chunk(struct sink *sink, const struct block *block, enum level level)
{
	size_t body_start = sink->bytes.count + sizeof(struct chunk_head), bound;
	struct libdeflate_compressor **compressor = &sink->compressors[level];
	struct chunk_head head = block->head;

	*compressor = *compressor ?: xchecked(libdeflate_alloc_compressor(level));
	bound = libdeflate_zlib_compress_bound(*compressor, head.inflated_size);
	vec_reserve(&sink->bytes, body_start + bound);
	head.stored_size = libdeflate_zlib_compress(*compressor, block->data, head.inflated_size,
						    sink->bytes.items + body_start, bound);
	head.sequence = sink->sequence++;
	chunk_head_seal(&head, sink->file_id, sink->bytes.items + body_start);
	memcpy(sink->bytes.items + sink->bytes.count, &head, sizeof(head));
	sink->bytes.count = body_start + head.stored_size;
}

static enum level choose_level(const struct sink *sink, const struct block *block, bool hurry)
{
	if (hurry && sink->write_cost < sink->deflate_cost)
		return LEVEL_STORED;
	/* Events are mostly clock jitter, in which a long search for matches finds little. */
	return block->head.kind == CHUNK_EVENTS ? LEVEL_FAST : LEVEL_SMALL;
}

static void note_cost(double *cost, uint64_t start_ns, size_t size)
{
	if (size >= COST_SIZE_MIN)
		*cost += ((double)(clock_now() - start_ns) / size - *cost) / COST_MEMORY;
}

ssize_t sink_write(struct sink *sink, const struct block *block, bool hurry)
{
	enum level level = choose_level(sink, block, hurry);
	uint64_t start_ns = clock_now();
	int r = 0;

	sink->bytes.count = 0;
	if (!sink->sequence)
		r = start_file(sink);
	if (r < 0)
		return r;
	append_chunk(sink, block, level);
	if (level != LEVEL_STORED)
		note_cost(&sink->deflate_cost, start_ns, block->head.inflated_size);

	start_ns = clock_now();
	if (sink->is_pipe)
		r = write_pipe(sink, sink->bytes.items, sink->bytes.count);
	else
		r = write_all(sink->fd, sink->bytes.items, sink->bytes.count);
	note_cost(&sink->write_cost, start_ns, sink->bytes.count);
	return r < 0 ? r : (ssize_t)sink->bytes.count;
}

int sink_sync(struct sink *sink)
{
	return fsync(sink->fd) < 0 && errno != EINVAL ? negative_errno(errno) : 0;
}

int sink_close(struct sink *sink)
{
	int r = close(sink->fd) < 0 && errno != EINTR ? negative_errno(errno) : 0;

	for (size_t level = 0; level < ARRAY_SIZE(sink->compressors); level++)
		libdeflate_free_compressor(sink->compressors[level]);
	vec_free(&sink->bytes);
	free(sink);
	return r;
}
