/* Trace files built chunk by chunk, to hold what the writer never writes. */
#pragma once

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "trace/format.h"

#include <endian.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define CRAFTED_FILE_ID 7

static inline int craft_preamble(int fd, uint32_t version)
{
	struct trace_preamble preamble = { .version = version, .file_id = CRAFTED_FILE_ID };

	memcpy(preamble.magic, TRACE_MAGIC, sizeof(preamble.magic));
	return write_all(fd, &preamble, sizeof(preamble));
}

/*
 * Stores the body as one uncompressed block: setting deflate up would take most of a fuzzer's time.
 */
static inline int craft_chunk(int fd, struct chunk_head head, const void *body, uint16_t size)
{
	const uint8_t start[] = { 0x78, 1, 1, size, size >> 8, ~size, ~size >> 8 };
	uint32_t checksum = htobe32(adler32(1, body, size));
	AUTO_FREE uint8_t *stored = NULL;

	head.stored_size = sizeof(start) + size + sizeof(checksum);
	head.inflated_size = size;
	stored = xmalloc(head.stored_size);
	memcpy(mempcpy(mempcpy(stored, start, sizeof(start)), body, size), &checksum,
	       sizeof(checksum));
	chunk_head_seal(&head, CRAFTED_FILE_ID, stored);
	return write_all(fd, &head, sizeof(head)) ?: write_all(fd, stored, head.stored_size);
}
