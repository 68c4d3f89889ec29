#include "tests/fuzz/trace_input.h"

#include "tests/unit/crafted_trace.h"

#include <sys/mman.h>

/* Each body follows a byte of kind, lane and generation, and two of size. */
static void wrap_bodies(int fd, const uint8_t *data, size_t size)
{
	craft_preamble(fd, TRACE_FORMAT_VERSION);
	for (uint32_t sequence = 0; size >= 3 && sequence < 64; sequence++) {
		size_t length = MIN((size_t)(data[1] | data[2] << 8), size - 3);
		struct chunk_head head = {
			.kind = data[0] & 7,
			.lane = data[0] >> 3 & 7,
			.generation = data[0] >> 6,
			.sequence = sequence,
		};

		craft_chunk(fd, head, data + 3, length);
		data += 3 + length;
		size -= 3 + length;
	}
}

int trace_input_open(const uint8_t *data, size_t size)
{
	int fd = memfd_create("trace", MFD_CLOEXEC);

	if (size && data[0] == (uint8_t)TRACE_MAGIC[0])
		write_all(fd, data, size);
	else
		wrap_bodies(fd, data, size);
	return fd;
}
