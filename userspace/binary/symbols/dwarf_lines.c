#include "binary/symbols/dwarf_lines.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/intern.h"
#include "base/text.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/sort.h"
#include "binary/symbols/dwarf_file.h"

#include <dwarf.h>

#define MAX_DEPTH 256	     /* of nested DIEs */
#define MAX_RANGES (8 << 20) /* of units, and of functions */
#define MAX_OVERLAP 16	     /* how far back a search looks for a range that holds others */
/* What libdw keeps for each row of a line table that has been used. */
#define BYTES_PER_ROW 56

struct code_range {
	uint32_t offset, size;
	uint64_t owner; /* a unit's index, or a function's DIE */
};

typedef VEC(struct code_range) range_index;

struct unit {
	Dwarf_Die die;
	range_index functions;
	bool indexed;
};

struct dwarf_lines {
	struct elf_file layout; /* only the segments */
	struct dwarf_file *file;
	VEC(struct unit) units;
	range_index unit_ranges;
	struct intern paths;
	struct idmap path_by_name; /* from libdw's string */
	size_t function_count, row_count;
};

/* Code that the linker dropped is still described, at an address such as 0. */
static void add_ranges(const struct dwarf_lines *lines, range_index *index, Dwarf_Die *die,
		       uint64_t owner)
{
	Dwarf_Addr base, start, end;
	uint64_t offset;

	for (ptrdiff_t at = 0;
	     index->count < MAX_RANGES && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (start > 1 && start < end &&
		    elf_file_code_offset(&lines->layout, start, end - start, &offset))
			vec_push(index, (struct code_range){ offset, end - start, owner });
}

static void sort_ranges(range_index *index)
{
	sort_by_offset(index->items, index->count, sizeof(struct code_range));
}

/* Of the copies of a C++ inline function, the linker keeps the first. */
static const struct code_range *find_range(const range_index *index, uint64_t offset)
{
	const struct code_range *ranges = index->items;
	size_t i = count_up_to_offset(ranges, index->count, sizeof(*ranges), offset);

	for (int budget = MAX_OVERLAP; i-- && budget--;) {
		if (offset - ranges[i].offset >= ranges[i].size)
			continue;
		while (i && ranges[i - 1].offset == ranges[i].offset &&
		       offset - ranges[i - 1].offset < ranges[i - 1].size)
			i--;
		return &ranges[i];
	}
	return NULL;
}

/* By each unit's own ranges: clang writes no .debug_aranges. */
static void index_units(struct dwarf_lines *lines)
{
	Dwarf_CU *cu = NULL;
	Dwarf_Die die;
	uint8_t type;

	while (dwarf_get_units(lines->file->dwarf, cu, &cu, NULL, &type, &die, NULL) == 0) {
		size_t before = lines->unit_ranges.count;

		if (type == DW_UT_compile || type == DW_UT_skeleton)
			add_ranges(lines, &lines->unit_ranges, &die, lines->units.count);
		if (lines->unit_ranges.count > before)
			vec_push(&lines->units, (struct unit){ .die = die });
	}
	sort_ranges(&lines->unit_ranges);
}

int dwarf_lines_load(struct binary *binary, struct dwarf_lines **out, struct error *error)
{
	CLEANUP(dwarf_lines_freep) struct dwarf_lines *lines = xcalloc(1, sizeof(*lines));
	const struct elf_file *file = binary->file;
	int r = dwarf_file_load(binary, &lines->file, error);

	if (r < 0)
		return r;
	lines->layout.segments = xmemdup(file->segments, file->segment_count * sizeof(Elf64_Phdr));
	lines->layout.segment_count = file->segment_count;
	index_units(lines);
	*out = TAKE(lines);
	return 0;
}

void dwarf_lines_free(struct dwarf_lines *lines)
{
	if (!lines)
		return;
	vec_foreach(unit, &lines->units)
		vec_free(&unit->functions);
	vec_free(&lines->units);
	vec_free(&lines->unit_ranges);
	intern_clear(&lines->paths);
	idmap_clear(&lines->path_by_name);
	dwarf_file_free(lines->file);
	free(lines->layout.segments);
	free(lines);
}

/* Functions lie in namespaces, classes and other functions too. */
static void index_functions(const struct dwarf_lines *lines, struct unit *unit, Dwarf_Die *parent,
			    int depth, Dwarf_Off *last)
{
	Dwarf_Die die;

	if (depth == MAX_DEPTH || dwarf_child(parent, &die) != 0)
		return;
	do {
		/* Sibling links are untrusted: no DIE is visited twice. */
		if (dwarf_dieoffset(&die) <= *last)
			return;
		*last = dwarf_dieoffset(&die);
		if (dwarf_tag(&die) == DW_TAG_subprogram)
			add_ranges(lines, &unit->functions, &die, *last);
		if (dwarf_tag(&die) != DW_TAG_inlined_subroutine)
			index_functions(lines, unit, &die, depth + 1, last);
	} while (dwarf_siblingof(&die, &die) == 0);
}

static struct unit *find_unit(struct dwarf_lines *lines, uint64_t offset)
{
	const struct code_range *range = find_range(&lines->unit_ranges, offset);
	struct unit *unit = range ? &lines->units.items[range->owner] : NULL;
	Dwarf_Lines *rows;
	Dwarf_Off last = 0;
	size_t count;

	if (!unit || unit->indexed)
		return unit;
	index_functions(lines, unit, &unit->die, 0, &last);
	sort_ranges(&unit->functions);
	unit->indexed = true;
	lines->function_count += unit->functions.capacity;
	if (dwarf_getsrclines(&unit->die, &rows, &count) == 0)
		lines->row_count += count;
	return unit;
}

static bool find_function(struct dwarf_lines *lines, struct unit *unit, uint64_t offset,
			  Dwarf_Die *die)
{
	const struct code_range *range = find_range(&unit->functions, offset);

	return range && dwarf_offdie(lines->file->dwarf, range->owner, die);
}

static const char *text_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static uint32_t number_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0 ? value
											 : 0;
}

static const char *function_name(Dwarf_Die *die)
{
	return text_of(die, DW_AT_linkage_name) ?: text_of(die, DW_AT_MIPS_linkage_name) ?:
	       text_of(die, DW_AT_name);
}

/* libdw joins a file to its folder, which may itself be relative to that of the compilation. */
static const char *full_path(struct dwarf_lines *lines, Dwarf_Die *unit, const char *name)
{
	AUTO_FREE char *joined = NULL;
	const char *folder, *rest;
	uint32_t id;

	if (!name || name[0] == '/')
		return name;
	id = idmap_get(&lines->path_by_name, (uintptr_t)name);
	if (id)
		return intern_data(&lines->paths, id);
	folder = text_of(unit, DW_AT_comp_dir);
	rest = folder ? text_after(name, folder) : NULL;
	if (folder && folder[0] && !(rest && rest[0] == '/'))
		joined = xasprintf("%s/%s", folder, text_after(name, "./") ?: name);
	id = intern_string(&lines->paths, joined ?: name);
	idmap_set(&lines->path_by_name, (uintptr_t)name, id);
	return intern_data(&lines->paths, id);
}

/* A file's number is by the table of the unit that holds the attribute. */
static const char *file_of(struct dwarf_lines *lines, Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word number;
	Dwarf_Half version;
	Dwarf_Die unit;
	size_t count;

	if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) != 0 ||
	    !dwarf_cu_die(attribute.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
	    (version < 5 && number == 0) || dwarf_getsrcfiles(&unit, &files, &count) != 0)
		return NULL;
	return full_path(lines, &unit, dwarf_filesrc(files, number, NULL, NULL));
}

/* Moves `scope` to the inlined call within it that holds `address`. */
static bool enter_inlined(Dwarf_Die *scope, uint64_t address, int depth, Dwarf_Off *last)
{
	Dwarf_Die die;

	if (depth == MAX_DEPTH || dwarf_child(scope, &die) != 0)
		return false;
	do {
		int tag = dwarf_tag(&die);
		Dwarf_Die inner = die;

		if (dwarf_dieoffset(&die) <= *last)
			return false;
		*last = dwarf_dieoffset(&die);
		/* A block's own ranges are not always a cover of what is in it. */
		if ((tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, address) > 0) ||
		    (tag == DW_TAG_lexical_block &&
		     enter_inlined(&inner, address, depth + 1, last))) {
			*scope = inner;
			return true;
		}
	} while (dwarf_siblingof(&die, &die) == 0);
	return false;
}

static struct source_frame place_of(struct dwarf_lines *lines, struct unit *unit, Dwarf_Line *row)
{
	int line = 0;

	if (!row)
		return (struct source_frame){ 0 };
	dwarf_lineno(row, &line);
	return (struct source_frame){
		.file = full_path(lines, &unit->die, dwarf_linesrc(row, NULL, NULL)),
		.line = line,
	};
}

size_t dwarf_lines_find(struct dwarf_lines *lines, uint64_t offset,
			struct source_frame frames[LINES_MAX_INLINE])
{
	struct unit *unit = find_unit(lines, offset);
	Dwarf_Die scopes[LINES_MAX_INLINE], scope;
	struct source_frame place;
	uint64_t address;
	size_t count = 0;
	Dwarf_Off last = 0;

	if (!unit || !elf_file_offset_to_address(&lines->layout, offset, &address))
		return 0;
	place = place_of(lines, unit, dwarf_getsrc_die(&unit->die, address));
	if (!find_function(lines, unit, offset, &scope)) {
		frames[0] = place;
		return place.file ? 1 : 0;
	}
	for (bool deeper = true; deeper && count < LINES_MAX_INLINE;) {
		scopes[count++] = scope;
		deeper = enter_inlined(&scope, address, 0, &last);
		/* Past the limit, the innermost frame that is kept is at its call. */
		if (deeper && count == LINES_MAX_INLINE)
			place = (struct source_frame){ .file = file_of(lines, &scope,
								       DW_AT_call_file),
						       .line = number_of(&scope, DW_AT_call_line) };
	}
	for (size_t i = 0; i < count; i++) {
		Dwarf_Die *die = &scopes[count - 1 - i];

		frames[i] = place;
		frames[i].function = function_name(die);
		place.file = file_of(lines, die, DW_AT_call_file);
		place.line = number_of(die, DW_AT_call_line);
	}
	return count;
}

bool dwarf_lines_find_declaration(struct dwarf_lines *lines, uint64_t offset,
				  struct source_frame *frame)
{
	struct unit *unit = find_unit(lines, offset);
	struct source_frame frames[LINES_MAX_INLINE];
	Dwarf_Die die;
	size_t count;

	if (unit && find_function(lines, unit, offset, &die)) {
		*frame = (struct source_frame){ function_name(&die),
						file_of(lines, &die, DW_AT_decl_file),
						number_of(&die, DW_AT_decl_line) };
		if (frame->file && frame->line)
			return true;
	}
	/*
	 * Assembly, and what the compiler made up, have only the line of their first instruction.
	 */
	count = dwarf_lines_find(lines, offset, frames);
	if (count)
		*frame = frames[count - 1];
	return count && frame->file && frame->line;
}

static void visit_unit(struct dwarf_lines *lines, struct unit *unit,
		       void (*visit)(void *context, const struct line_row *row), void *context)
{
	Dwarf_Lines *table;
	size_t count;

	if (dwarf_getsrclines(&unit->die, &table, &count) != 0)
		return;
	for (size_t i = 0; i + 1 < count; i++) {
		Dwarf_Line *line = dwarf_onesrcline(table, i);
		const struct code_range *range;
		struct source_frame place;
		struct line_row row;
		Dwarf_Addr start, end;
		bool is_end;

		if (dwarf_lineendsequence(line, &is_end) != 0 || is_end ||
		    dwarf_lineaddr(line, &start) != 0 ||
		    dwarf_lineaddr(dwarf_onesrcline(table, i + 1), &end) != 0 ||
		    !elf_file_code_offset(&lines->layout, start, 1, &row.offset))
			continue;
		range = find_range(&lines->unit_ranges, row.offset);
		place = place_of(lines, unit, line);
		if (!range || &lines->units.items[range->owner] != unit || !place.file)
			continue;
		row.size = MIN(end - start, range->offset + range->size - row.offset);
		row.file = place.file;
		row.line = place.line;
		dwarf_linebeginstatement(line, &row.is_statement);
		visit(context, &row);
	}
}

void dwarf_lines_visit(struct dwarf_lines *lines,
		       void (*visit)(void *context, const struct line_row *row), void *context)
{
	vec_foreach(unit, &lines->units)
		visit_unit(lines, unit, visit, context);
}

size_t dwarf_lines_memory(const struct dwarf_lines *lines)
{
	return lines->file->size + lines->units.capacity * sizeof(struct unit) +
	       (lines->unit_ranges.capacity + lines->function_count) * sizeof(struct code_range) +
	       lines->row_count * BYTES_PER_ROW + intern_memory(&lines->paths);
}
