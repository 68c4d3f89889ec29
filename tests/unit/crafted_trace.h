/* Trace files built chunk by chunk, to hold what the writer never writes. */
#pragma once

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "trace/format.h"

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

/* The head's inflated size is filled in unless it is set. */
static inline int craft_chunk(int fd, struct chunk_head head, const void *body, size_t size,
			      int level)
{
	uLongf stored_size = compressBound(size);
	AUTO_FREE Bytef *stored = xmalloc(stored_size);

	compress2(stored, &stored_size, body, size, level);
	head.stored_size = stored_size;
	head.inflated_size = head.inflated_size ?: size;
	chunk_head_seal(&head, CRAFTED_FILE_ID, stored);
	return write_all(fd, &head, sizeof(head)) ?: write_all(fd, stored, stored_size);
}
