#include "binary/symbols/split_dwarf.h"

#include "base/alloc.h"
#include "base/text.h"
#include "binary/elf/cursor.h"
#include "binary/elf/debug_file.h"
#include "binary/elf/regular_file.h"

#include <dwarf.h>
#include <limits.h>

/* What libdw and libelf keep for an open unit. It also bounds the number of files that are tried.
 */
#define BYTES_PER_UNIT (16 << 10)
#define MAX_COLUMNS 8

/* The tables of a package's .debug_cu_index, which has a row a unit and a column a section. */
struct package_index {
	uint32_t version, column_count;
	struct byte_cursor ids, rows, columns, offsets, sizes;
};

/* DWARF 4 has these attributes as extensions. */
static Dwarf_Attribute *either(Dwarf_Die *die, unsigned int name, unsigned int gnu_name,
			       Dwarf_Attribute *out)
{
	return dwarf_attr(die, name, out) ?: dwarf_attr(die, gnu_name, out);
}

static const char *dwo_name(Dwarf_Die *unit)
{
	Dwarf_Attribute name;

	return dwarf_formstring(either(unit, DW_AT_dwo_name, DW_AT_GNU_dwo_name, &name));
}

bool split_is_skeleton(Dwarf_Die *unit)
{
	return dwo_name(unit);
}

static uint64_t id_of(Dwarf_CU *unit)
{
	uint64_t id = 0;

	dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &id, NULL, NULL);
	return id;
}

static struct blob slice(struct blob whole, uint64_t offset, uint64_t size)
{
	if (!whole.data || offset > whole.size)
		return (struct blob){ 0 };
	return (struct blob){ whole.data + offset, MIN(size, whole.size - offset) };
}

/* A unit's share of one of the binary's sections. */
static struct blob share_of(struct blob section, Dwarf_Attribute *base)
{
	Dwarf_Word offset = 0;

	if (base && dwarf_formudata(base, &offset) != 0)
		return (struct blob){ 0 };
	return slice(section, offset, UINT64_MAX);
}

static struct dwarf_file *read_file(struct split_search *search, const char *path)
{
	AUTO_CLOSE int fd = regular_file_open(search->binary->search.root, path);
	CLEANUP(elf_file_freep) struct elf_file *source = NULL;
	struct dwarf_file *file = NULL;

	if (fd >= 0 && elf_file_open(fd, &source, NULL) == 0)
		dwarf_file_read(source, search->reading, &file, NULL);
	return file;
}

static struct package_index read_index(const struct dwarf_file *package)
{
	const struct blob *section = &package->parts[DEBUG_CU_INDEX];
	struct byte_cursor cursor = bytes_at(section->data, section->size, 0);
	struct package_index index;
	uint64_t units, slots;

	index.version = bytes_unsigned(&cursor, 4);
	index.column_count = bytes_unsigned(&cursor, 4);
	units = bytes_unsigned(&cursor, 4);
	slots = bytes_unsigned(&cursor, 4);
	index.ids = bytes_take(&cursor, 8 * slots);
	index.rows = bytes_take(&cursor, 4 * slots);
	index.columns = bytes_take(&cursor, UINT64_C(4) * index.column_count);
	index.offsets = bytes_take(&cursor, 4 * units * index.column_count);
	index.sizes = bytes_take(&cursor, 4 * units * index.column_count);
	if (cursor.failed || index.column_count > MAX_COLUMNS)
		return (struct package_index){ 0 };
	return index;
}

static void open_package(struct split_search *search, const char *beside)
{
	AUTO_FREE char *path = beside ? xasprintf("%s.dwp", beside) : NULL;
	struct dwarf_file *package = path && !search->package ? read_file(search, path) : NULL;

	if (!package)
		return;
	dwarf_file_adopt(search->file, package);
	search->package = package;
	for (struct package_index index = read_index(package);
	     bytes_left(&index.ids) &&
	     search->package_rows.count < DWARF_MAX_SIZE / BYTES_PER_UNIT;) {
		uint64_t id = bytes_unsigned(&index.ids, 8), row = bytes_unsigned(&index.rows, 4);

		if (row)
			idmap_set(&search->package_rows, id, row);
	}
}

/* Narrows a package's sections to those of the unit in one row. */
static void choose_row(const struct dwarf_file *package, uint64_t row, struct blob *parts)
{
	struct package_index index = read_index(package);

	bytes_take(&index.offsets, 4 * (row - 1) * index.column_count);
	bytes_take(&index.sizes, 4 * (row - 1) * index.column_count);
	while (bytes_left(&index.columns)) {
		uint32_t column = bytes_unsigned(&index.columns, 4);
		uint32_t offset = bytes_unsigned(&index.offsets, 4);
		uint32_t size = bytes_unsigned(&index.sizes, 4);
		int part = column == DW_SECT_INFO	   ? DEBUG_INFO
			   : column == DW_SECT_ABBREV	   ? DEBUG_ABBREV
			   : column == DW_SECT_STR_OFFSETS ? DEBUG_STR_OFFSETS
			   : column == DW_SECT_LOCLISTS
				   ? (index.version == 5 ? DEBUG_LOCLISTS : DEBUG_LOC)
			   : column == DW_SECT_RNGLISTS && index.version == 5 ? DEBUG_RNGLISTS
									      : -1;

		if (part >= 0)
			parts[part] = slice(parts[part], offset, size);
	}
}

/*
 * libdw links a split unit to its skeleton only if it has found the file itself. So the unit is
 * opened alone, with its shares of the binary's addresses and ranges as sections of its own. Takes
 * `file`, which is a .dwo file, or else empty for a `row` of the package.
 */
static bool open_unit(struct split_search *search, struct dwarf_file *file, uint64_t row,
		      Dwarf_Die *skeleton, Dwarf_Die *out)
{
	const struct blob *outer = search->file->parts;
	struct blob parts[DEBUG_PART_COUNT];
	Dwarf_Attribute base;
	Dwarf_CU *unit = NULL;
	Dwarf_Die die;

	if (!file)
		return false;
	memcpy(parts, row ? search->package->parts : file->parts, sizeof(parts));
	if (row)
		choose_row(search->package, row, parts);
	parts[DEBUG_LINE] = (struct blob){ 0 };
	parts[DEBUG_ADDR] = share_of(outer[DEBUG_ADDR],
				     either(skeleton, DW_AT_addr_base, DW_AT_GNU_addr_base, &base));
	parts[DEBUG_RANGES] =
		share_of(outer[DEBUG_RANGES], dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &base));
	dwarf_file_begin(file, parts, NULL);
	while (dwarf_get_units(file->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
		if (id_of(unit) == id_of(skeleton->cu)) {
			dwarf_file_adopt(search->file, file);
			*out = die;
			return true;
		}
	}
	dwarf_file_free(file);
	return false;
}

static bool try_all(struct split_search *search, const char *path, Dwarf_Die *skeleton,
		    Dwarf_Die *out)
{
	const char *binary = search->binary->search.path ?: "";
	uint64_t row = idmap_get(&search->package_rows, id_of(skeleton->cu));
	AUTO_FREE char *beside =
		xasprintf("%.*s%s", (int)(path_base(binary) - binary), binary, path_base(path));

	if (search->reading->size + BYTES_PER_UNIT > DWARF_MAX_SIZE)
		return false;
	search->reading->size += BYTES_PER_UNIT;
	return (row &&
		open_unit(search, xcalloc(1, sizeof(struct dwarf_file)), row, skeleton, out)) ||
	       open_unit(search, read_file(search, path), 0, skeleton, out) ||
	       (!streq(path, beside) &&
		open_unit(search, read_file(search, beside), 0, skeleton, out));
}

void split_search_find(struct split_search *search, Dwarf_Die *skeleton, Dwarf_Die *out)
{
	Dwarf_Attribute attribute;
	const char *folder = dwarf_formstring(dwarf_attr(skeleton, DW_AT_comp_dir, &attribute));
	const char *name = dwo_name(skeleton);
	AUTO_FREE char *path = name[0] == '/' || !folder
				       ? xstrndup(name, PATH_MAX)
				       : xasprintf("%.*s/%.*s", PATH_MAX, folder, PATH_MAX, name);

	if (!search->sought++) {
		open_package(search, search->binary->search.path);
		open_package(search, search->binary->debug_path);
	}
	if (!try_all(search, path, skeleton, out) && !search->missing++)
		search->first_missing = TAKE(path);
}

void split_search_end(struct split_search *search)
{
	if (search->missing)
		notify(search->binary->notifier,
		       "%s lacks inline frames in %zu of %zu units: split DWARF such as %s is "
		       "missing, unreadable, too large or from another build; put the .dwo files "
		       "or "
		       "a .dwp file beside it",
		       binary_name(search->binary), search->missing, search->sought,
		       search->first_missing);
	idmap_clear(&search->package_rows);
	free(search->first_missing);
}
