/* The bodies of the chunks that describe a file: its header, and the totals of its events. */
#pragma once

#include "base/intern.h"
#include "trace/block.h"
#include "trace/varint.h"

/* What became of one mode's events since the file began. */
struct mode_totals {
	uint64_t recorded; /* in the file, up to the next totals */
	uint64_t lost;	   /* before they reached the writer */
	uint64_t filtered, overwritten;
	uint64_t dropped; /* because the disk was too slow */
};

struct totals {
	struct mode_totals modes[MODE_COUNT];
};

struct block *header_encode(const struct trace_header *header);

/* All that the header points to is kept in `store`. */
bool header_decode(struct record_cursor body, struct intern *store, struct trace_header *header);

/* `kind` is CHUNK_TOTALS or CHUNK_END. */
struct block *totals_encode(const struct totals *totals, enum chunk_kind kind, uint64_t time_ns);
bool totals_decode(struct record_cursor body, struct totals *totals);
