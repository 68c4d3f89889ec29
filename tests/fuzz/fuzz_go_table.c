#include "binary/elf/debug_file.h"
#include "binary/symbols/go_lines.h"
#include "tests/fuzz/elf_input.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

static void find_row(void *context, const struct line_row *row)
{
	struct source_frame frames[LINES_MAX_INLINE];
	size_t count = go_lines_find(context, row->offset, frames);

	assert(!count || (frames[0].line == row->line && strcmp(frames[0].file, row->file) == 0));
	go_lines_find_declaration(context, row->offset, frames);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(binary_freep) struct binary *binary = elf_input_open(data, size);
	CLEANUP(go_table_clear) struct go_table table = { 0 };

	if (!binary || !go_table_load(binary->file, &table))
		return 0;
	go_table_load_inlines(binary->file, &table);
	go_lines_visit(&table, find_row, &table);
	exercise_symbols(binary);
	exercise_unwind_table(binary);
	return 0;
}
