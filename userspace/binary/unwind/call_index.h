/*
 * The places in a file's code that follow a call instruction, by which a walk checks a return
 * address that an inferred rule gave. It takes about a twentieth of the code's size. Private to
 * binary/.
 */
#pragma once

#include "binary/unwind/uncovered_code.h"

/* Building it reads all of the code, which for a larger file would hold a capture up. */
#define CALL_INDEX_MAX_CODE (16 << 20)
#define CALL_INDEX_BUCKET 256

struct call_index {
	uint32_t start;	       /* the offset of the first bucket */
	VEC(uint32_t) buckets; /* where each bucket's entries end; empty if there is no index */
	VEC(uint8_t) entries;  /* offsets within their bucket */
};

void call_index_build(const struct elf_file *file, struct call_index *index);
void call_index_clear(struct call_index *index);
size_t call_index_memory(const struct call_index *index);

/* False only if it is known that no call ends just before `offset`. */
bool call_index_may_follow_call(const struct call_index *index, uint64_t offset);

/*
 * Of the architecture: for each call that starts in the first `size` bytes, sets the bit of `ends`
 * for the byte after it. Both arrays go on for CALL_SCAN_MARGIN bytes of code past `size`.
 */
#define CALL_SCAN_MARGIN 64
void call_scan(const uint8_t *bytes, size_t size, uint64_t *ends);
