/* One stack as text, the innermost frame first. */
#include "base/text.h"
#include "ctl/views/report.h"

#define PRINTED_FRAMES 32

void report_stack(struct source *source, uint32_t stack)
{
	const struct trace_reader *reader = source->reader;
	const id_list *frames = source_stack(source, stack);
	uint32_t partial = trace_stack(reader, stack)->partial;
	size_t count = MIN(frames->count, PRINTED_FRAMES);
	AUTO_TABLE struct table table = { 0 };

	table_column(&table, "", COLUMN_NUMBER);
	table_column(&table, "", COLUMN_SYMBOL);
	table_column(&table, "", COLUMN_PATH);
	for (size_t i = 0; i < count; i++) {
		const struct trace_frame *frame =
			trace_frame(reader, frames->items[frames->count - 1 - i]);
		uint32_t object = trace_function(reader, frame->function)->object;

		table_cell(&table, "  #%zu", i);
		table_cell(&table, "%s", trace_function_name(reader, frame->function));
		if (*frame->file)
			table_cell(&table, "%s:%u", frame->file, frame->line);
		else
			table_cell(&table, "%s", path_base(trace_object(reader, object)->path));
		table_style(&table, STYLE_DIM);
	}
	table_print(&table, stdout);
	if (count < frames->count)
		printf("  ... and %zu more frames; --json has all\n", frames->count - count);
	if (partial)
		printf("  [partial: %s]\n", trace_partial_name(partial));
}
