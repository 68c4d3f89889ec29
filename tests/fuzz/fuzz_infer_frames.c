/*
 * The input is code with no unwind data. Its first byte says where it is cut into two gaps,
 * and if that is odd the code is i386's.
 */
#include "base/cleanup.h"
#include "binary/unwind/infer_frames.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

#define ADDRESS 0x1000
#define HOLE 64 /* between the gaps */

static void add_gap(struct uncovered_code *code, const uint8_t *bytes, uint32_t size)
{
	uint32_t position = code->bytes.count, offset = position ? position + HOLE : 0;

	if (!size || gap_content_of(bytes, size, code->is_compat) != GAP_FUNCTIONS)
		return;
	vec_extend(&code->bytes, position + size);
	memcpy(code->bytes.items + position, bytes, size);
	vec_push(&code->gaps, (struct code_gap){ position, size, offset, ADDRESS + offset });
}

/* Ranges are in order, and each lies in the code. */
static void check_range(const struct uncovered_code *code, uint32_t offset, uint32_t size,
			uint32_t *end)
{
	uint32_t first = uncovered_code_position(code, ADDRESS + offset);

	assert(size && offset >= *end && first != NO_POSITION);
	assert(uncovered_code_position(code, ADDRESS + offset + size - 1) == first + size - 1);
	*end = offset + size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(uncovered_code_clear) struct uncovered_code code = { 0 };
	struct inferred_unwind found = { 0 };
	uint32_t cut, end = 0;

	if (!size)
		return 0;
	code.is_compat = data[0] % 2;
	cut = (size - 1) * data[0] / 256;
	add_gap(&code, data + 1, cut);
	add_gap(&code, data + 1 + cut, size - 1 - cut);
	infer_frames(&code, ADDRESS, &found);
	vec_foreach(range, &found.ranges) {
		check_range(&code, range->offset, range->size, &end);
		assert(range->rule.kind != UNWIND_NONE && range->rule.kind != UNWIND_COMPLEX);
		assert(range->rule.kind != UNWIND_SP ||
		       range->rule.offset >= unwind_word_size(code.is_compat));
		assert(range->rule.inferred || range->rule.kind == UNWIND_END ||
		       range->rule.kind == UNWIND_SIGNAL);
	}
	end = 0;
	vec_foreach(function, &found.functions)
		check_range(&code, function->offset, function->size, &end);
	vec_free(&found.ranges);
	vec_free(&found.functions);
	return 0;
}
