/* A trace file's preamble and the heads of its chunks. See docs/trace-format.md. */
#pragma once

#include "options/flush.h"

#include <stddef.h>

#define TRACE_FORMAT_VERSION 2
#define TRACE_MAGIC "\x89TRACE\r\n"
#define TRACE_MAGIC_SIZE 8
#define CHUNK_MARKER "\xf7\x43\x4b\x9d"
#define CHUNK_MARKER_SIZE 4

/* The most that a body may hold, inflated or not: the largest buffer, and room for deflate. */
#define CHUNK_BODY_MAX (BUFFER_SIZE_MAX + (1 << 20))

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "these structs are stored as they are");

struct trace_preamble {
	char magic[TRACE_MAGIC_SIZE];
	uint32_t version;
	uint32_t file_id; /* seeds each head's CRC, so no other file's chunk is believed */
};

/* Stored in files: append only. */
enum chunk_kind {
	CHUNK_HEADER = 1,
	CHUNK_DEFINITIONS,
	CHUNK_EVENTS,
	CHUNK_TOTALS,
	CHUNK_END,
};

/*
 * A file interleaves streams that each have definitions of their own: one for each enum trace_keep,
 * and after those one for each enum trace_late.
 */
#define EVENT_LANE_COUNT 3
#define NAME_LANE_COUNT 2
#define LANE_COUNT (EVENT_LANE_COUNT + NAME_LANE_COUNT)

struct chunk_head {
	char marker[CHUNK_MARKER_SIZE];
	uint8_t kind;
	uint8_t lane;
	uint16_t modes;	   /* MODE_BIT()s of the events in it */
	uint32_t sequence; /* counts the file's chunks from 0 */
	uint32_t generation;
	uint64_t time_ns; /* of its latest event, or of the file's end */
	uint32_t stored_size, inflated_size;
	uint32_t body_crc;
	uint32_t head_crc;
};

_Static_assert(sizeof(struct trace_preamble) == 16 && sizeof(struct chunk_head) == 40,
	       "no padding");

/* Fills in the marker and both CRCs. `body` has head->stored_size bytes. */
void chunk_head_seal(struct chunk_head *head, uint32_t file_id, const void *body);

bool chunk_head_is_valid(const struct chunk_head *head, uint32_t file_id);
bool chunk_body_is_valid(const struct chunk_head *head, const void *body);
