#include "binary/symbols/dwarf_lines.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/intern.h"
#include "base/text.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/sort.h"
#include "binary/symbols/discarded_rows.h"
#include "binary/symbols/split_dwarf.h"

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
	Dwarf_Die tree;	       /* has the functions: the same, or the split unit */
	Dwarf_Addr split_base; /* of that one's range lists */
	Dwarf_Lines *rows;
	Dwarf_Files *files;
	size_t row_count;
	range_index functions;
	bool indexed;
};

struct dwarf_lines {
	struct elf_file layout; /* only the segments */
	struct dwarf_file *file;
	struct dwarf_reading reading;
	VEC(struct unit) units;
	range_index unit_ranges;
	struct intern paths;
	struct idmap path_by_name; /* from libdw's string */
	size_t function_count, row_count;
};

struct range_walk {
	ptrdiff_t at;
	Dwarf_Addr base, start, end;
};

static bool next_range(const struct unit *unit, Dwarf_Die *die, struct range_walk *walk)
{
	walk->at = dwarf_ranges(die, walk->at, &walk->base, &walk->start, &walk->end);
	/* libdw does not know a split unit's skeleton, and takes 0 as the base. 1 means no list. */
	if (walk->at > 1 && !walk->base) {
		walk->start += unit->split_base;
		walk->end += unit->split_base;
	}
	return walk->at > 0;
}

static bool holds_address(const struct unit *unit, Dwarf_Die *die, uint64_t address)
{
	for (struct range_walk walk = { 0 }; next_range(unit, die, &walk);)
		if (walk.start <= address && address < walk.end)
			return true;
	return false;
}

/* Code that the linker dropped is still described, at an address such as 0. */
static void add_ranges(const struct dwarf_lines *lines, const struct unit *unit, range_index *index,
		       Dwarf_Die *die, uint64_t owner)
{
	uint64_t offset;

	for (struct range_walk walk = { 0 };
	     index->count < MAX_RANGES && next_range(unit, die, &walk);)
		if (walk.start > 1 && walk.start < walk.end &&
		    elf_file_code_offset(&lines->layout, walk.start, walk.end - walk.start,
					 &offset))
			vec_push(index,
				 (struct code_range){ offset, walk.end - walk.start, owner });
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
		struct unit unit = { .die = die, .tree = die };

		if (type == DW_UT_compile || type == DW_UT_skeleton || type == DW_UT_split_compile)
			add_ranges(lines, &unit, &lines->unit_ranges, &die, lines->units.count);
		if (lines->unit_ranges.count > before)
			vec_push(&lines->units, unit);
	}
	sort_ranges(&lines->unit_ranges);
}

static void attach_shared(struct dwarf_lines *lines, struct binary *binary)
{
	const struct elf_file *source = debug_file_find_shared(binary);
	CLEANUP(dwarf_file_freep) struct dwarf_file *shared = NULL;

	if (source && dwarf_file_read(source, &lines->reading, &shared, NULL) == 0 &&
	    dwarf_file_begin(shared, shared->parts, NULL) == 0) {
		dwarf_setalt(lines->file->dwarf, shared->dwarf);
		dwarf_file_adopt(lines->file, TAKE(shared));
		return;
	}
	notify(binary->notifier,
	       "%s has inline frames without names: its debug information needs a dwz file that is "
	       "missing or unreadable",
	       binary_name(binary));
}

static int attach_split_units(struct dwarf_lines *lines, struct binary *binary, struct error *error)
{
	CLEANUP(split_search_end)
	struct split_search search = { .binary = binary,
				       .file = lines->file,
				       .reading = &lines->reading };

	vec_foreach(unit, &lines->units) {
		if (!split_is_skeleton(&unit->die))
			continue;
		if (binary->is_settled)
			return error_set(error, BINARY_NEEDS_MORE, "its DWARF is split");
		split_search_find(&search, &unit->die, &unit->tree);
		if (unit->tree.cu != unit->die.cu)
			dwarf_lowpc(&unit->die, &unit->split_base);
	}
	return 0;
}

int dwarf_lines_load(struct binary *binary, bool with_locations, struct dwarf_lines **out,
		     struct error *error)
{
	CLEANUP(dwarf_lines_freep) struct dwarf_lines *lines = xcalloc(1, sizeof(*lines));
	const struct elf_file *file = binary->file, *source = debug_file_find_dwarf(binary);
	int r;

	if (!source)
		return error_set(error, ENODATA, "it has no line information");
	lines->reading.with_locations = with_locations;
	r = dwarf_file_read(source, &lines->reading, &lines->file, error)
		    ?: dwarf_file_begin(lines->file, lines->file->parts, error);
	if (r < 0)
		return r;
	if (elf_file_section(source, ".gnu_debugaltlink"))
		attach_shared(lines, binary);
	discarded_rows_move_away(&lines->file->parts[DEBUG_LINE], file);
	lines->layout.segments = xmemdup(file->segments, file->segment_count * sizeof(Elf64_Phdr));
	lines->layout.segment_count = file->segment_count;
	index_units(lines);
	r = attach_split_units(lines, binary, error);
	if (r == 0)
		*out = TAKE(lines);
	return r;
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
			add_ranges(lines, unit, &unit->functions, &die, *last);
		if (dwarf_tag(&die) != DW_TAG_inlined_subroutine)
			index_functions(lines, unit, &die, depth + 1, last);
	} while (dwarf_siblingof(&die, &die) == 0);
}

static void read_rows(struct dwarf_lines *lines, struct unit *unit)
{
	Dwarf_CU *cu = unit->die.cu;
	Dwarf_Attribute attribute;
	Dwarf_Off table, next;

	if (unit->rows)
		return;
	/* libdw takes a DWARF 4 skeleton that has children for a split unit, which has no rows. */
	if ((dwarf_getsrclines(&unit->die, &unit->rows, &unit->row_count) != 0 ||
	     dwarf_getsrcfiles(&unit->die, &unit->files, NULL) != 0) &&
	    (dwarf_formudata(dwarf_attr(&unit->die, DW_AT_stmt_list, &attribute), &table) != 0 ||
	     dwarf_next_lines(lines->file->dwarf, table, &next, &cu, &unit->files, NULL,
			      &unit->rows, &unit->row_count) != 0))
		unit->row_count = 0;
	lines->row_count += unit->row_count;
}

static Dwarf_Line *find_row(const struct unit *unit, uint64_t address)
{
	size_t low = 0, high = unit->row_count;
	Dwarf_Line *row;
	bool is_end;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		Dwarf_Addr start;

		if (dwarf_lineaddr(dwarf_onesrcline(unit->rows, middle), &start) == 0 &&
		    start <= address)
			low = middle + 1;
		else
			high = middle;
	}
	row = low ? dwarf_onesrcline(unit->rows, low - 1) : NULL;
	return dwarf_lineendsequence(row, &is_end) == 0 && !is_end ? row : NULL;
}

static struct unit *find_unit(struct dwarf_lines *lines, uint64_t offset)
{
	const struct code_range *range = find_range(&lines->unit_ranges, offset);
	struct unit *unit = range ? &lines->units.items[range->owner] : NULL;
	Dwarf_Off last = 0;

	if (!unit || unit->indexed)
		return unit;
	index_functions(lines, unit, &unit->tree, 0, &last);
	sort_ranges(&unit->functions);
	unit->indexed = true;
	lines->function_count += unit->functions.capacity;
	read_rows(lines, unit);
	return unit;
}

static bool find_function(struct unit *unit, uint64_t offset, Dwarf_Die *die)
{
	const struct code_range *range = find_range(&unit->functions, offset);

	return range && dwarf_offdie(dwarf_cu_getdwarf(unit->tree.cu), range->owner, die);
}

bool dwarf_lines_find_function(struct dwarf_lines *lines, uint64_t offset, Dwarf_Die *die,
			       uint64_t *address)
{
	struct unit *unit = find_unit(lines, offset);

	return unit && find_function(unit, offset, die) &&
	       find_range(&unit->functions, offset)->offset == offset &&
	       elf_file_offset_to_address(&lines->layout, offset, address);
}

Dwarf *dwarf_lines_handle(const struct dwarf_lines *lines)
{
	return lines->file->dwarf;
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

/* A file's number is by the table of the unit that holds the attribute, or of its skeleton. */
static const char *file_of(struct dwarf_lines *lines, struct unit *own, Dwarf_Die *die,
			   unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word number;
	Dwarf_Half version;
	Dwarf_Die unit;
	size_t count;

	if (dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) != 0 ||
	    !dwarf_cu_die(attribute.cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
	    (version < 5 && number == 0))
		return NULL;
	if (attribute.cu == own->tree.cu)
		return full_path(lines, &own->die, dwarf_filesrc(own->files, number, NULL, NULL));
	if (dwarf_getsrcfiles(&unit, &files, &count) != 0)
		return NULL;
	return full_path(lines, &unit, dwarf_filesrc(files, number, NULL, NULL));
}

/* Moves `scope` to the inlined call within it that holds `address`. */
static bool enter_inlined(const struct unit *unit, Dwarf_Die *scope, uint64_t address, int depth,
			  Dwarf_Off *last)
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
		if ((tag == DW_TAG_inlined_subroutine && holds_address(unit, &die, address)) ||
		    (tag == DW_TAG_lexical_block &&
		     enter_inlined(unit, &inner, address, depth + 1, last))) {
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
	place = place_of(lines, unit, find_row(unit, address));
	if (!find_function(unit, offset, &scope)) {
		frames[0] = place;
		return place.file ? 1 : 0;
	}
	for (bool deeper = true; deeper && count < LINES_MAX_INLINE;) {
		scopes[count++] = scope;
		deeper = enter_inlined(unit, &scope, address, 0, &last);
		/* Past the limit, the innermost frame that is kept is at its call. */
		if (deeper && count == LINES_MAX_INLINE)
			place = (struct source_frame){ .file = file_of(lines, unit, &scope,
								       DW_AT_call_file),
						       .line = number_of(&scope, DW_AT_call_line) };
	}
	for (size_t i = 0; i < count; i++) {
		Dwarf_Die *die = &scopes[count - 1 - i];

		frames[i] = place;
		frames[i].function = function_name(die);
		place.file = file_of(lines, unit, die, DW_AT_call_file);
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

	if (unit && find_function(unit, offset, &die)) {
		*frame = (struct source_frame){ function_name(&die),
						file_of(lines, unit, &die, DW_AT_decl_file),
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
	read_rows(lines, unit);
	for (size_t i = 0; i + 1 < unit->row_count; i++) {
		Dwarf_Line *line = dwarf_onesrcline(unit->rows, i);
		const struct code_range *range;
		struct source_frame place;
		struct line_row row;
		Dwarf_Addr start, end;
		bool is_end;

		if (dwarf_lineendsequence(line, &is_end) != 0 || is_end ||
		    dwarf_lineaddr(line, &start) != 0 ||
		    dwarf_lineaddr(dwarf_onesrcline(unit->rows, i + 1), &end) != 0 ||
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
	return lines->reading.size + lines->units.capacity * sizeof(struct unit) +
	       (lines->unit_ranges.capacity + lines->function_count) * sizeof(struct code_range) +
	       lines->row_count * BYTES_PER_ROW + intern_memory(&lines->paths);
}
