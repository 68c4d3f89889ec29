/* Infers a file's code in batches, since following it takes some 20 bytes of memory a byte. */
#include "base/cleanup.h"
#include "base/macros.h"
#include "binary/unwind/infer_frames.h"

/*
 * A gap that is larger than a batch is taken in pieces. The functions at their edges are cut and so
 * misjudged, which is why pieces overlap, and what is found this near to a cut is dropped.
 */
#define MARGIN (256 << 10)

static uint32_t end_of(struct code_range range)
{
	return range.offset + range.size;
}

/* Appends what was found between two offsets. A function that starts there is taken whole. */
static void keep_between(const struct inferred_unwind *found, uint32_t from, uint32_t to,
			 struct inferred_unwind *out)
{
	size_t known = out->functions.count;

	vec_foreach(range, &found->ranges) {
		uint32_t start = MAX(range->offset, from),
			 end = MIN(range->offset + range->size, to);

		if (start < end)
			vec_push(&out->ranges,
				 (struct inferred_range){ start, end - start, range->rule });
	}
	if (known)
		from = MAX(from, end_of(out->functions.items[known - 1]));
	vec_foreach(function, &found->functions) {
		uint32_t start = MAX(function->offset, from);

		if (start < MIN(end_of(*function), to))
			vec_push(&out->functions,
				 (struct code_range){ start, end_of(*function) - start });
	}
}

static void infer_batch(const struct elf_file *file, const code_ranges *batch, uint32_t from,
			uint32_t to, struct inferred_unwind *out)
{
	CLEANUP(uncovered_code_clear) struct uncovered_code code = { 0 };
	struct inferred_unwind found = { 0 };

	if (out->functions.count >= INFER_MAX_FUNCTIONS || out->ranges.count >= INFER_MAX_RANGES)
		return;
	uncovered_code_read(file, batch, &code);
	infer_frames(&code, file->header.e_entry, &found);
	vec_foreach(range, &code.of_runtimes)
		vec_push(&found.ranges, { range->offset, range->size, { .kind = UNWIND_NONE } });
	keep_between(&found, from, to, out);
	vec_free(&found.ranges);
	vec_free(&found.functions);
}

static void infer_in_pieces(const struct elf_file *file, struct code_range gap,
			    struct inferred_unwind *out)
{
	for (uint32_t start = gap.offset, from = start, to; from < end_of(gap); from = to) {
		struct code_range piece = { start, MIN(end_of(gap) - start, INFER_BATCH_BYTES) };

		to = end_of(piece) - (end_of(piece) < end_of(gap) ? MARGIN : 0);
		infer_batch(file, &(code_ranges){ .items = &piece, .count = 1 }, from, to, out);
		start = to - MARGIN;
	}
}

void infer_file(const struct elf_file *file, const code_ranges *gaps, struct inferred_unwind *out)
{
	uint32_t budget = INFER_MAX_BYTES, batch_size = 0;
	AUTO_VEC code_ranges batch = { 0 };

	for (size_t i = 0; i < MIN(gaps->count, INFER_MAX_GAPS) && budget; i++) {
		struct code_range gap = { gaps->items[i].offset, MIN(gaps->items[i].size, budget) };

		budget -= gap.size;
		if (batch.count && batch_size + gap.size > INFER_BATCH_BYTES) {
			infer_batch(file, &batch, 0, UINT32_MAX, out);
			batch.count = batch_size = 0;
		}
		if (gap.size > INFER_BATCH_BYTES) {
			infer_in_pieces(file, gap, out);
			continue;
		}
		vec_push(&batch, gap);
		batch_size += gap.size;
	}
	infer_batch(file, &batch, 0, UINT32_MAX, out);
}
