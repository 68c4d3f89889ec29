#include "tests/fuzz/elf_input.h"

#include "base/io.h"
#include "base/vec.h"
#include "binary/symbols/symbols.h"
#include "binary/unwind/unwind_table.h"

#include <assert.h>
#include <sys/mman.h>

#define MAX_LOOKUPS 512

typedef VEC(struct unwind_row) row_list;

struct binary *elf_input_open(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
	struct binary *binary = NULL;

	if (write_all(fd, data, size) < 0)
		abort();
	binary_open(fd, NULL, NULL, &binary, NULL);
	return binary;
}

void exercise_symbols(struct binary *binary)
{
	CLEANUP(symbols_freep) struct symbols *symbols = NULL;
	const struct symbol *all;
	size_t count;

	if (symbols_load(binary, &symbols, NULL) < 0)
		return;
	all = symbols_all(symbols, &count);
	for (size_t i = 0; i < count; i++) {
		const struct symbol *found = symbols_find(symbols, all[i].offset);

		assert(found && found->offset == all[i].offset && !(found->flags & SYMBOL_ALIAS));
		assert(!i || all[i - 1].offset <= all[i].offset);
		assert(!all[i].name || strlen(all[i].name));
	}
}

static void keep_row(void *context, const struct unwind_row *row)
{
	row_list *rows = context;

	assert(rows->count ? rows->items[rows->count - 1].offset < row->offset : !row->offset);
	vec_push(rows, *row);
}

static bool read_some(UNUSED void *context, uint64_t address, uint64_t *value)
{
	*value = address * 3;
	return address % 8 == 0;
}

void exercise_unwind_table(struct binary *binary)
{
	CLEANUP(unwind_table_freep) struct unwind_table *table = NULL;
	AUTO_VEC row_list rows = { 0 };

	if (unwind_table_load(binary, &table, NULL) < 0)
		return;
	unwind_table_visit(table, 0, UINT32_MAX, keep_row, &rows);
	for (size_t i = 0; i < MIN(rows.count, MAX_LOOKUPS); i++) {
		struct unwind_registers registers = { .value[UNWIND_REG_SP] = 4096, .known = ~2u };
		struct unwind_rule rule = unwind_table_find(table, rows.items[i].offset);

		assert(memcmp(&rule, &rows.items[i].rule, sizeof(rule)) == 0);
		unwind_table_step(table, rows.items[i].offset,
				  &(struct stack_memory){ read_some, NULL }, &registers);
	}
}
