/* Reads the events of one lane of a file, and turns the file's ids into the catalog's. */
#pragma once

#include "base/idmap.h"
#include "trace/catalog.h"
#include "trace/metadata.h"
#include "trace/record.h"
#include "trace/scanner.h"

struct late_names;

#define CODE_DEFINITIONS                                                             \
	(1u << TRACE_DEF_OBJECT | 1u << TRACE_DEF_FUNCTION | 1u << TRACE_DEF_FRAME | \
	 1u << TRACE_DEF_STACK)

struct decoder {
	struct catalog *catalog;
	struct scanner scanner;
	const char *host, *labels; /* the catalog's, for the processes that lack them; or NULL */
	struct late_names *late_names; /* borrowed; without them tickets are ignored */
	uint8_t lane;
	bool has_late_frames;
	uint32_t skipped_kinds; /* bits: definitions that are not read, and whose ids become 0 */

	uint32_t generation;
	/* From the file's ids to the catalog's. They count from 1, unless damage has left a gap. */
	VEC(uint32_t) dense_ids[TRACE_DEF_COUNT];
	uint32_t same_ids[TRACE_DEF_COUNT]; /* up to this they are equal, which spares a cache miss
					     */
	struct idmap sparse_ids;
	/* While kinds are skipped, most texts are never used. So they wait here, by the file's ids.
	 */
	VEC(char) held_texts;
	VEC(size_t) held_text_starts;

	struct event_plan plans[TRACE_KIND_COUNT];
	struct trace_event blanks[TRACE_KIND_COUNT]; /* what a record with no fields says */
	struct record_cursor events;		     /* what is left of the current chunk */
	struct record_deltas deltas;
	uint64_t *numbers[TRACE_MAX_FIELDS]; /* room for the last event's lists */
	bool lacks_definitions;

	/* The chunks that describe the file are in the first lane. */
	struct totals totals;
	bool ended;
	uint64_t end_ns;
};

void decoder_init(struct decoder *decoder, struct catalog *catalog,
		  const struct trace_source *source, uint8_t lane);
void decoder_release(struct decoder *decoder);

/* 1 and an event, 0 at the end, or -E2BIG past TRACE_READER_MEMORY_MAX. */
int decoder_next(struct decoder *decoder, struct trace_event *event);
