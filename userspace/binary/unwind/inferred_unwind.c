#include "binary/unwind/inferred_unwind.h"

#include "base/alloc.h"
#include "binary/elf/sort.h"
#include "binary/unwind/go_unwind.h"

/* Joins neighbours with one rule. Of two that overlap, the earlier stands. */
static void merge_ranges(struct inferred_unwind *code)
{
	struct inferred_range *ranges = code->ranges.items, *last = NULL;

	sort_by_offset(ranges, code->ranges.count, sizeof(*ranges));
	vec_foreach(range, &code->ranges) {
		if (last && range->offset < last->offset + last->size)
			continue;
		if (last && range->offset == last->offset + last->size &&
		    memcmp(&range->rule, &last->rule, sizeof(last->rule)) == 0) {
			last->size += range->size;
			continue;
		}
		last = last ? last + 1 : ranges;
		*last = *range;
	}
	code->ranges.count = code->ranges.capacity = last ? last - ranges + 1 : 0;
	code->ranges.items = xreallocarray(ranges, code->ranges.count + 1, sizeof(*ranges));
}

static void subtract_frame(code_ranges *left, const struct eh_frame *frame)
{
	AUTO_VEC code_ranges covered = { 0 };

	vec_reserve(&covered, frame->ranges.count);
	vec_foreach(range, &frame->ranges)
		vec_push(&covered, (struct code_range){ range->offset, range->size });
	code_ranges_subtract(left, &covered);
}

static void subtract_rules(code_ranges *left, const struct inferred_unwind *code)
{
	AUTO_VEC code_ranges covered = { 0 };

	vec_foreach(range, &code->ranges)
		vec_push(&covered, (struct code_range){ range->offset, range->size });
	code_ranges_subtract(left, &covered);
}

static void keep_within(struct eh_frame *frame, const code_ranges *left)
{
	size_t kept = 0;

	vec_foreach(range, &frame->ranges) {
		size_t after = count_up_to_offset(left->items, left->count, sizeof(*left->items),
						  range->offset);

		if (after && range->offset + range->size - left->items[after - 1].offset <=
				     left->items[after - 1].size)
			frame->ranges.items[kept++] = *range;
	}
	frame->ranges.count = kept;
	if (!kept)
		eh_frame_clear(frame);
}

void inferred_unwind_load(const struct elf_file *file, struct eh_frame *frame,
			  struct eh_frame *debug_frame, struct inferred_unwind *code)
{
	AUTO_VEC code_ranges left = { 0 };
	bool is_go;

	go_unwind_add(file, code);
	is_go = code->ranges.count;
	if (file->is_compat)
		compat_unwind_add(file, frame, code);
	else
		stub_unwind_add(file, frame, code);
	code_ranges_of_file(file, &left);
	subtract_frame(&left, frame);
	subtract_rules(&left, code);
	/* Go's .debug_frame only repeats its tables. */
	if (!is_go)
		debug_frame_load(file, debug_frame);
	keep_within(debug_frame, &left);
	subtract_frame(&left, debug_frame);
	infer_file(file, &left, code);
	merge_ranges(code);
	vec_free(&code->functions);
}
