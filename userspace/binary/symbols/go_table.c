#include "binary/symbols/go_table.h"

#include "base/text.h"
#include "binary/elf/sort.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define MAX_HEADER_SIZE 256
#define MAX_INLINE_TREE_SIZE (1 << 20)
#define MAX_CANDIDATES 8
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3

/* The words of runtime.moduledata. A slice is an address, a length and a capacity. */
enum {
	MODULE_HEADER = 0,
	MODULE_NAMES = 1,
	MODULE_UNITS = 4,
	MODULE_FILES = 7,
	MODULE_VALUES = 10,
	MODULE_FUNCTIONS = 13,
	MODULE_INDEX = 16,
	MODULE_TEXT = 22,
	MODULE_FUNCTION_DATA_1_18 = 38,
	MODULE_FUNCTION_DATA_1_20 = 40,
	MODULE_WORDS,
};

/* `functions` starts with these, and one more marks the end of the last. */
struct index_entry {
	uint32_t start;	   /* from the start of Go's text */
	uint32_t position; /* of its record in `functions` */
};

static bool looks_like_module(const uint64_t *words)
{
	if (words[MODULE_NAMES] - words[MODULE_HEADER] - 1 >= MAX_HEADER_SIZE)
		return false;
	for (int slice = MODULE_NAMES; slice <= MODULE_INDEX; slice += 3)
		if (!words[slice + 1] || words[slice + 1] != words[slice + 2])
			return false;
	return words[MODULE_INDEX] == words[MODULE_FUNCTIONS];
}

static bool read_slice(const struct elf_file *file, const uint64_t *slice, struct blob *out)
{
	return elf_file_read_address(file, slice[0], slice[1], out) == 0;
}

/* With the functions in order, no byte of code is gone over twice. */
static bool check_index(const struct elf_file *file, uint64_t text, struct go_table *table)
{
	const struct index_entry *index = (const struct index_entry *)table->functions.data;
	uint64_t offset;

	if (table->count >= table->functions.size / sizeof(*index))
		return false;
	for (size_t i = 0; i < table->count; i++)
		if (index[i].start > index[i + 1].start)
			return false;
	table->text_size = index[table->count].start;
	/* The end mark may be one byte past the text. */
	if (!table->text_size || table->text_size > file->size ||
	    !elf_file_code_offset(file, text, table->text_size - 1, &offset))
		return false;
	table->text_offset = offset;
	return true;
}

static bool read_module(const struct elf_file *file, const uint64_t *words, struct go_table *table)
{
	AUTO_BLOB struct blob header = { 0 };
	uint32_t magic;

	if (elf_file_read_address(file, words[MODULE_HEADER], sizeof(magic), &header) < 0)
		return false;
	memcpy(&magic, header.data, sizeof(magic));
	table->has_start_lines = magic == MAGIC_1_20;
	table->count = words[MODULE_INDEX + 1] - 1;
	table->function_data_address =
		words[magic == MAGIC_1_20 ? MODULE_FUNCTION_DATA_1_20 : MODULE_FUNCTION_DATA_1_18];
	/*
	 * The length of the units is in bytes or in items, by version, but the files follow them.
	 */
	if ((magic == MAGIC_1_18 || magic == MAGIC_1_20) &&
	    read_slice(file, words + MODULE_FUNCTIONS, &table->functions) &&
	    check_index(file, words[MODULE_TEXT], table) &&
	    read_slice(file, words + MODULE_NAMES, &table->names) &&
	    read_slice(file, words + MODULE_FILES, &table->files) &&
	    read_slice(file, words + MODULE_VALUES, &table->values) &&
	    elf_file_read_address(file, words[MODULE_UNITS],
				  words[MODULE_FILES] - words[MODULE_UNITS], &table->units) == 0)
		return true;
	go_table_clear(table);
	return false;
}

static bool scan(const struct elf_file *file, const struct blob *data, struct go_table *table)
{
	const uint64_t *words = (const uint64_t *)data->data;
	int budget = MAX_CANDIDATES;

	for (size_t i = 0; budget && i + MODULE_WORDS <= data->size / sizeof(*words); i++) {
		if (!looks_like_module(words + i))
			continue;
		if (read_module(file, words + i, table))
			return true;
		budget--;
	}
	return false;
}

static bool search(const struct elf_file *file, uint64_t address, uint64_t size,
		   struct go_table *table)
{
	AUTO_BLOB struct blob data = { 0 };

	if (elf_file_read_address(file, address, size, &data) < 0)
		return false;
	return scan(file, &data, table) ||
	       (elf_file_relocate(file, address, &data) && scan(file, &data, table));
}

static const Elf64_Shdr *module_section(const struct elf_file *file)
{
	return elf_file_section(file, ".go.module") ?: elf_file_section(file, ".noptrdata");
}

bool go_table_may_exist(const struct elf_file *file)
{
	return module_section(file) || !elf_file_section(file, ".text");
}

/*
 * The table is found through the runtime's own description of it. Its section has other names, or
 * none, in position-independent and externally linked programs, and its header no longer says where
 * the text starts.
 */
bool go_table_load(const struct elf_file *file, struct go_table *table)
{
	const Elf64_Shdr *section = module_section(file);

	if (section)
		return search(file, section->sh_addr, section->sh_size, table);
	if (!go_table_may_exist(file))
		return false;
	for (size_t i = file->segment_count; i--;)
		if (file->segments[i].p_type == PT_LOAD && (file->segments[i].p_flags & PF_W))
			return search(file, file->segments[i].p_vaddr, file->segments[i].p_filesz,
				      table);
	return false;
}

void go_table_load_inlines(const struct elf_file *file, struct go_table *table)
{
	uint64_t address = table->function_data_address, last = 0;
	const Elf64_Phdr *segment = elf_file_segment_at(file, address);
	struct go_function function;

	if (!segment)
		return;
	for (size_t i = 0; i < table->count; i++)
		if (go_table_function(table, i, &function) && function.inline_tree != UINT32_MAX)
			last = MAX(last, function.inline_tree);
	elf_file_read_address(
		file, address,
		MIN(last + MAX_INLINE_TREE_SIZE, segment->p_filesz - (address - segment->p_vaddr)),
		&table->function_data);
}

void go_table_clear(struct go_table *table)
{
	blob_free(&table->names);
	blob_free(&table->units);
	blob_free(&table->files);
	blob_free(&table->values);
	blob_free(&table->functions);
	blob_free(&table->function_data);
	*table = (struct go_table){ 0 };
}

size_t go_table_memory(const struct go_table *table)
{
	return table->names.size + table->units.size + table->files.size + table->values.size +
	       table->functions.size + table->function_data.size;
}

const char *go_table_name(const struct go_table *table, uint32_t position)
{
	const char *names = (const char *)table->names.data;

	if (position >= table->names.size || !names[position] || (position && names[position - 1]))
		return NULL;
	return names + position;
}

/* Takes a list of `count` words from the record, and gives the one at `index`. */
static uint32_t take_list_item(struct byte_cursor *record, uint32_t count, uint32_t index,
			       uint32_t fallback)
{
	struct byte_cursor list = bytes_take(record, UINT64_C(4) * count);

	bytes_take(&list, 4 * index);
	return bytes_left(&list) ? bytes_unsigned(&list, 4) : fallback;
}

/* The record is a runtime._func. */
bool go_table_function(const struct go_table *table, size_t index, struct go_function *function)
{
	const struct index_entry *entry = (const struct index_entry *)table->functions.data + index;
	struct byte_cursor record =
		bytes_at(table->functions.data, table->functions.size, entry->position);
	uint32_t value_table_count, data_count;

	if (bytes_unsigned(&record, 4) != entry->start)
		return false;
	function->offset = table->text_offset + entry->start;
	function->size = entry[1].start - entry->start;
	function->name = go_table_name(table, bytes_unsigned(&record, 4));
	bytes_take(&record, 8); /* args and deferreturn */
	function->frame_sizes = bytes_unsigned(&record, 4);
	function->files = bytes_unsigned(&record, 4);
	function->lines = bytes_unsigned(&record, 4);
	value_table_count = bytes_unsigned(&record, 4);
	function->unit = bytes_unsigned(&record, 4);
	function->start_line = table->has_start_lines ? bytes_unsigned(&record, 4) : 0;
	bytes_take(&record, 1); /* funcID, whose values change between versions */
	function->flags = bytes_unsigned(&record, 1);
	bytes_take(&record, 1);
	data_count = bytes_unsigned(&record, 1);
	function->inline_indexes =
		take_list_item(&record, value_table_count, PCDATA_INLINE_INDEX, 0);
	function->inline_tree =
		take_list_item(&record, data_count, FUNCDATA_INLINE_TREE, UINT32_MAX);
	return !record.failed && function->name;
}

bool go_table_find(const struct go_table *table, uint64_t offset, struct go_function *function)
{
	uint64_t start = offset - table->text_offset;
	size_t count;

	if (start >= table->text_size)
		return false;
	count = count_up_to_offset(table->functions.data, table->count, sizeof(struct index_entry),
				   start);
	return count && go_table_function(table, count - 1, function);
}

struct go_values go_values_begin(const struct go_table *table, const struct go_function *function,
				 uint32_t position)
{
	return (struct go_values){
		.cursor = bytes_at(position ? table->values.data : NULL, table->values.size,
				   position),
		.limit = function->size,
		.value = -1,
	};
}

/* Pairs of a zigzag change of the value and a number of bytes. */
bool go_values_next(struct go_values *values)
{
	uint32_t change = bytes_uleb(&values->cursor);
	uint64_t length;

	if (!change && values->end)
		return false;
	length = bytes_uleb(&values->cursor);
	if (!length || length > values->limit - values->end)
		return false;
	values->value = (uint32_t)values->value + (-(change & 1) ^ change >> 1);
	values->start = values->end;
	values->end += length;
	return true;
}

bool go_is_returned_to(const struct go_function *function)
{
	return (function->flags & GO_ASSEMBLY) &&
	       (text_after(function->name, "runtime.sigreturn") ||
		streq(function->name, "runtime.systemstack_switch"));
}

uint32_t go_code_size(const struct go_table *table, const struct go_function *function)
{
	struct go_values sizes = go_values_begin(table, function, function->frame_sizes);

	while (go_values_next(&sizes))
		continue;
	return sizes.end;
}
