#include "binary/symbols/lines.h"

#include "base/alloc.h"
#include "binary/elf/debug_file.h"
#include "binary/symbols/dwarf_lines.h"
#include "binary/symbols/go_lines.h"

/* Go's own table answers for its code, so that stripping changes nothing. */
struct lines {
	struct go_table go;
	struct dwarf_lines *dwarf;
};

struct row_filter {
	const struct go_table *go;
	void (*visit)(void *context, const struct line_row *row);
	void *context;
};

bool lines_may_exist(struct binary *binary)
{
	return go_table_may_exist(binary->file) || debug_file_find_dwarf(binary);
}

int lines_load(struct binary *binary, struct lines **out, struct error *error)
{
	CLEANUP(lines_freep) struct lines *lines = xcalloc(1, sizeof(*lines));
	int r;

	if (go_table_load(binary->file, &lines->go)) {
		go_table_load_inlines(binary->file, &lines->go);
		/* Only C that is linked in brings an .eh_frame, and needs the DWARF. */
		if (elf_file_section(binary->file, ".eh_frame") &&
		    (r = dwarf_lines_load(binary, false, &lines->dwarf, error)) ==
			    -BINARY_NEEDS_MORE)
			return r;
	} else if ((r = dwarf_lines_load(binary, false, &lines->dwarf, error)) < 0) {
		return r;
	}
	*out = TAKE(lines);
	return 0;
}

int lines_load_with_parameters(struct binary *binary, struct lines **out, struct error *error)
{
	CLEANUP(lines_freep) struct lines *lines = xcalloc(1, sizeof(*lines));
	int r = dwarf_lines_load(binary, true, &lines->dwarf, error);

	if (r == 0)
		*out = TAKE(lines);
	return r;
}

struct dwarf_lines *lines_dwarf(const struct lines *lines)
{
	return lines ? lines->dwarf : NULL;
}

void lines_free(struct lines *lines)
{
	if (!lines)
		return;
	go_table_clear(&lines->go);
	dwarf_lines_free(lines->dwarf);
	free(lines);
}

size_t lines_find(struct lines *lines, uint64_t offset,
		  struct source_frame frames[LINES_MAX_INLINE])
{
	size_t count = go_lines_find(&lines->go, offset, frames);

	return count || !lines->dwarf ? count : dwarf_lines_find(lines->dwarf, offset, frames);
}

bool lines_find_declaration(struct lines *lines, uint64_t offset, struct source_frame *frame)
{
	return go_lines_find_declaration(&lines->go, offset, frame) ||
	       (lines->dwarf && dwarf_lines_find_declaration(lines->dwarf, offset, frame));
}

static void visit_unless_go(void *context, const struct line_row *row)
{
	const struct row_filter *filter = context;
	struct go_function function;

	if (!go_table_find(filter->go, row->offset, &function) || !function.lines)
		filter->visit(filter->context, row);
}

void lines_visit(struct lines *lines, void (*visit)(void *context, const struct line_row *row),
		 void *context)
{
	go_lines_visit(&lines->go, visit, context);
	if (lines->dwarf)
		dwarf_lines_visit(lines->dwarf, visit_unless_go,
				  &(struct row_filter){ &lines->go, visit, context });
}

size_t lines_memory(const struct lines *lines)
{
	return go_table_memory(&lines->go) + (lines->dwarf ? dwarf_lines_memory(lines->dwarf) : 0);
}
