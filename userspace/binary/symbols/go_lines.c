#include "binary/symbols/go_lines.h"

/* Where the fields of a runtime.inlinedCall are. */
struct call_layout {
	uint32_t size, name, call_site;
};

static const struct call_layout layout_1_18 = { .size = 20, .name = 12, .call_site = 16 };
static const struct call_layout layout_1_20 = { .size = 16, .name = 4, .call_site = 8 };

/* -1 if the table says nothing of that byte of the function. */
static int32_t value_at(const struct go_table *table, const struct go_function *function,
			uint32_t position, uint32_t at)
{
	struct go_values values = go_values_begin(table, function, position);

	while (go_values_next(&values))
		if (at < values.end)
			return values.value;
	return -1;
}

static uint32_t word_of(const struct blob *blob, uint64_t position)
{
	struct byte_cursor cursor = bytes_at(blob->data, blob->size, position);
	uint32_t word = bytes_unsigned(&cursor, 4);

	return cursor.failed ? UINT32_MAX : word;
}

static const char *file_name(const struct go_table *table, const struct go_function *function,
			     int32_t number)
{
	uint32_t position = word_of(&table->units, 4 * ((uint64_t)function->unit + number));

	if (number < 0 || position >= table->files.size)
		return NULL;
	return (const char *)table->files.data + position;
}

static struct source_frame frame_at(const struct go_table *table,
				    const struct go_function *function, uint32_t at)
{
	int32_t line = value_at(table, function, function->lines, at);

	return (struct source_frame){
		.function = function->name,
		.file = file_name(table, function, value_at(table, function, function->files, at)),
		.line = MAX(line, 0),
	};
}

size_t go_lines_find(const struct go_table *table, uint64_t offset,
		     struct source_frame frames[LINES_MAX_INLINE])
{
	const struct call_layout *layout = table->has_start_lines ? &layout_1_20 : &layout_1_18;
	struct go_function function;
	uint32_t at;

	if (!go_table_find(table, offset, &function))
		return 0;
	at = offset - function.offset;
	for (size_t count = 0; count < LINES_MAX_INLINE; count++) {
		int32_t index = value_at(table, &function, function.inline_indexes, at);
		uint64_t call = function.inline_tree + (uint64_t)index * layout->size;

		frames[count] = frame_at(table, &function, at);
		if (!frames[count].file)
			return 0;
		if (index < 0)
			return count + 1;
		/* The tree gives the place of an instruction that has the line of the call. */
		frames[count].function =
			go_table_name(table, word_of(&table->function_data, call + layout->name));
		at = word_of(&table->function_data, call + layout->call_site);
		if (!frames[count].function)
			return 0;
	}
	return 0;
}

bool go_lines_find_declaration(const struct go_table *table, uint64_t offset,
			       struct source_frame *frame)
{
	struct source_frame frames[LINES_MAX_INLINE];
	struct go_function function;
	size_t count;

	if (!go_table_find(table, offset, &function))
		return false;
	count = go_lines_find(table, function.offset, frames);
	if (!count)
		return false;
	*frame = frames[count - 1];
	frame->line = function.start_line ?: frame->line;
	return true;
}

static void visit_function(const struct go_table *table, const struct go_function *function,
			   void (*visit)(void *context, const struct line_row *row), void *context)
{
	struct go_values files = go_values_begin(table, function, function->files);
	struct go_values lines = go_values_begin(table, function, function->lines);

	for (uint32_t at = 0;; at = MIN(files.end, lines.end)) {
		struct line_row row = { .offset = function->offset + at, .is_statement = true };

		if ((files.end == at && !go_values_next(&files)) ||
		    (lines.end == at && !go_values_next(&lines)))
			return;
		row.size = MIN(files.end, lines.end) - at;
		row.file = file_name(table, function, files.value);
		row.line = lines.value;
		if (row.file && lines.value > 0)
			visit(context, &row);
	}
}

void go_lines_visit(const struct go_table *table,
		    void (*visit)(void *context, const struct line_row *row), void *context)
{
	struct go_function function;

	for (size_t i = 0; i < table->count; i++)
		if (go_table_function(table, i, &function))
			visit_function(table, &function, visit, context);
}
