#include "binary/code/checksum.h"

#include "base/alloc.h"
#include "base/io.h"
#include "binary/code/image.h"

#include <libdeflate.h>

#define PIECE_SIZE (256 << 10)

uint32_t code_checksum(const struct code *code)
{
	uint32_t checksum = 0;

	vec_foreach(area, &code_image(code)->areas)
		checksum = libdeflate_crc32(checksum, area->bytes, area->size);
	return checksum;
}

uint32_t code_checksum_in_file(const struct code *code, int fd)
{
	AUTO_FREE uint8_t *piece = xmalloc(PIECE_SIZE);
	uint32_t checksum = 0;

	vec_foreach(area, &code_image(code)->areas) {
		for (uint64_t done = 0; done < area->size; done += PIECE_SIZE) {
			ssize_t size = pread_all(fd, piece, MIN(area->size - done, PIECE_SIZE),
						 (off_t)(area->offset + done));

			checksum = libdeflate_crc32(checksum, piece, MAX(size, 0));
		}
	}
	return checksum;
}
