/* What the kernel has said of the functions that its walkers met. All of it is untrusted. */
#pragma once

#include "base/idmap.h"
#include "base/vec.h"
#include "bpf/abi/events_runtime.h"

#include <stdbool.h>

/* One part of a description, or its beginning. */
struct description_part {
	VEC(uint8_t) bytes;
	uint8_t width;
	bool has_come, is_cut;
};

/* A zeroed one is empty. */
struct description {
	struct description_part parts[RUNTIME_PARTS];
	uint32_t first_line;
	uint32_t number; /* shorter than its id */
	uint64_t id, described_ns;
	const struct descriptions *all; /* where it is kept, with those that it refers to */
};

/* The piece and its bytes are `size` long. One that it has already, or cannot use, is ignored. */
void description_add(struct description *description, const struct event_runtime_piece *piece,
		     size_t size);
void description_clear(struct description *description);

/* A part's characters as UTF-8, for the caller to free. NULL if it has not come, or is no text. */
char *description_text(const struct description_part *part);

/* Writes the four bytes for a pair of UTF-16 surrogates, by the low ten bits of each. */
char *utf8_put_pair(char *out, uint32_t high, uint32_t low);

/* For the sequencer. A zeroed one is empty. */
struct descriptions {
	struct idmap by_code;
	size_t memory;
	uint32_t last_number;
	uint64_t time_ns, swept_ns;
};

void descriptions_add(struct descriptions *all, const struct event_runtime_piece *piece,
		      size_t size);

/* NULL if it is not known. */
const struct description *descriptions_find(const struct descriptions *all, uint64_t code);

/* All events before `time_ns` have been decoded. */
void descriptions_expire(struct descriptions *all, uint64_t time_ns);
void descriptions_clear(struct descriptions *all);
