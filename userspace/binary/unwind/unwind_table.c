/*
 * Rows are compiled when they are asked for. Loading then costs one pass over the records' headers,
 * and .eh_frame itself is about as small as any table of its rows.
 */
#include "binary/unwind/unwind_table.h"

#include "base/alloc.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/sort.h"
#include "binary/unwind/call_index.h"
#include "binary/unwind/cfi.h"
#include "binary/unwind/inferred_unwind.h"

struct unwind_table {
	struct eh_frame frame, debug_frame;
	struct inferred_unwind inferred;
	struct call_index calls;
};

/* Passes rows on, clipped to a range and with repeats left out. */
struct row_sink {
	void (*visit)(void *context, const struct unwind_row *row);
	void *context;
	uint64_t at, end;
	struct unwind_rule last;
	bool has_last;
};

int unwind_table_load(struct binary *binary, struct unwind_table **out, struct error *error)
{
	CLEANUP(unwind_table_freep) struct unwind_table *table = xcalloc(1, sizeof(*table));
	int r = eh_frame_load(binary->file, &table->frame, error);

	if (r < 0)
		return r;
	inferred_unwind_load(binary->file, &table->frame, &table->debug_frame, &table->inferred);
	call_index_build(binary->file, &table->calls);
	*out = TAKE(table);
	return 0;
}

void unwind_table_free(struct unwind_table *table)
{
	if (!table)
		return;
	eh_frame_clear(&table->frame);
	eh_frame_clear(&table->debug_frame);
	vec_free(&table->inferred.ranges);
	call_index_clear(&table->calls);
	free(table);
}

/* `rule` holds from where the sink is up to `end`. */
static void emit(struct row_sink *sink, uint64_t end, struct unwind_rule rule)
{
	if (sink->at >= MIN(end, sink->end))
		return;
	if (!sink->has_last || memcmp(&rule, &sink->last, sizeof(rule)) != 0)
		sink->visit(sink->context, &(struct unwind_row){ sink->at, rule });
	sink->last = rule;
	sink->has_last = true;
	sink->at = MIN(end, sink->end);
}

/* In a function without a frame of its own, the frame pointer would skip its callers. */
static void emit_gap(struct row_sink *sink, uint64_t end)
{
	emit(sink, end, (struct unwind_rule){ .kind = UNWIND_NONE, .inferred = true });
}

static void emit_inferred(const struct unwind_table *table, struct row_sink *sink, uint64_t end)
{
	const struct inferred_range *ranges = table->inferred.ranges.items;
	size_t count = table->inferred.ranges.count, i;

	end = MIN(end, sink->end);
	if (sink->at >= end)
		return;
	i = count_up_to_offset(ranges, count, sizeof(*ranges), sink->at);
	for (i -= i > 0; i < count && ranges[i].offset < end; i++) {
		emit_gap(sink, ranges[i].offset);
		emit(sink, MIN(ranges[i].offset + ranges[i].size, end), ranges[i].rule);
	}
	emit_gap(sink, end);
}

static void emit_fde(const struct eh_frame *frame, struct row_sink *sink,
		     const struct fde_range *range)
{
	struct cfi_machine machine;

	cfi_begin(&machine, frame, range);
	while (sink->at < sink->end && cfi_next_row(&machine))
		if (range->offset + machine.end > sink->at)
			emit(sink, range->offset + machine.end, cfi_compile(&machine));
	emit_gap(sink, range->offset + range->size);
}

/* For the code up to `end`, which .eh_frame does not cover. */
static void emit_uncovered(const struct unwind_table *table, struct row_sink *sink, uint64_t end)
{
	const struct eh_frame *frame = &table->debug_frame;

	for (size_t i = eh_frame_seek(frame, sink->at);
	     i < frame->ranges.count && frame->ranges.items[i].offset < MIN(end, sink->end); i++) {
		emit_inferred(table, sink, frame->ranges.items[i].offset);
		emit_fde(frame, sink, &frame->ranges.items[i]);
	}
	emit_inferred(table, sink, end);
}

void unwind_table_visit(struct unwind_table *table, uint64_t start, uint64_t end,
			void (*visit)(void *context, const struct unwind_row *row), void *context)
{
	struct row_sink sink = { .visit = visit, .context = context, .at = start, .end = end };
	const struct eh_frame *frame = &table->frame;

	for (size_t i = eh_frame_seek(frame, start);
	     i < frame->ranges.count && frame->ranges.items[i].offset < end; i++) {
		emit_uncovered(table, &sink, frame->ranges.items[i].offset);
		emit_fde(frame, &sink, &frame->ranges.items[i]);
	}
	emit_uncovered(table, &sink, end);
}

static void keep_row(void *context, const struct unwind_row *row)
{
	*(struct unwind_row *)context = *row;
}

struct unwind_rule unwind_table_find(struct unwind_table *table, uint64_t offset)
{
	struct unwind_row row = { .rule.kind = UNWIND_NONE };

	if (offset < UINT32_MAX)
		unwind_table_visit(table, offset, offset + 1, keep_row, &row);
	return row.rule;
}

int unwind_table_step(struct unwind_table *table, uint64_t offset,
		      const struct stack_memory *memory, struct unwind_registers *registers)
{
	const struct eh_frame *frame =
		eh_frame_find(&table->frame, offset) ? &table->frame : &table->debug_frame;
	const struct fde_range *range = eh_frame_find(frame, offset);
	struct cfi_machine machine;

	if (!range)
		return -EINVAL;
	cfi_begin(&machine, frame, range);
	while (cfi_next_row(&machine))
		if (offset - range->offset < machine.end)
			return cfi_step(&machine, memory, registers);
	return -EINVAL;
}

bool unwind_table_may_follow_call(const struct unwind_table *table, uint64_t offset)
{
	return call_index_may_follow_call(&table->calls, offset);
}

static size_t frame_memory(const struct eh_frame *frame)
{
	return frame->section.size + frame->ranges.capacity * sizeof(struct fde_range);
}

size_t unwind_table_memory(const struct unwind_table *table)
{
	return sizeof(*table) + frame_memory(&table->frame) + frame_memory(&table->debug_frame) +
	       table->inferred.ranges.capacity * sizeof(struct inferred_range) +
	       call_index_memory(&table->calls);
}
