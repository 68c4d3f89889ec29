#include "binary/symbols/discarded_rows.h"

#include "binary/elf/cursor.h"

#include <dwarf.h>

/* Leaves `table` at its first opcode. Returns the numbers of operands of the standard opcodes. */
static struct byte_cursor skip_header(struct byte_cursor *table, size_t offset_size)
{
	uint64_t version = bytes_unsigned(table, 2);
	struct byte_cursor header;

	bytes_take(table, version >= 5 ? 2 : 0);
	header = bytes_take(table, bytes_unsigned(table, offset_size));
	bytes_take(&header, version >= 4 ? 5 : 4);
	return bytes_take(&header, bytes_unsigned(&header, 1) - 1);
}

static void move_sequences(struct byte_cursor table, size_t offset_size,
			   const struct elf_file *layout)
{
	struct byte_cursor operands = skip_header(&table, offset_size), rest;
	bool has_started = false, is_discarded = false;

	while (!operands.failed && bytes_left(&table)) {
		uint8_t opcode = *table.at++;
		uint64_t address, offset;
		uint8_t *bytes;
		size_t size;

		if (opcode > bytes_left(&operands))
			continue;
		if (opcode == DW_LNS_fixed_advance_pc)
			bytes_take(&table, 2);
		else if (opcode)
			for (int i = 0; i < operands.at[opcode - 1] && !table.failed; i++)
				bytes_uleb(&table);
		if (opcode)
			continue;

		rest = bytes_take(&table, bytes_uleb(&table));
		opcode = bytes_unsigned(&rest, 1);
		size = bytes_left(&rest);
		has_started &= opcode != DW_LNE_end_sequence;
		if (opcode != DW_LNE_set_address || (size != 4 && size != 8))
			continue;
		bytes = (uint8_t *)rest.at;
		address = bytes_unsigned(&rest, size);
		if (!has_started)
			is_discarded =
				address <= 1 || !elf_file_code_offset(layout, address, 0, &offset);
		has_started = true;
		if (is_discarded)
			memcpy(bytes, &(uint64_t){ UINT64_C(0xf0) << 8 * (size - 1) }, size);
	}
}

void discarded_rows_move_away(struct blob *debug_line, const struct elf_file *layout)
{
	struct byte_cursor section = bytes_at(debug_line->data, debug_line->size, 0);

	while (bytes_left(&section)) {
		uint64_t length = bytes_unsigned(&section, 4);
		size_t offset_size = length == UINT32_MAX ? 8 : 4;

		if (offset_size == 8)
			length = bytes_unsigned(&section, 8);
		move_sequences(bytes_take(&section, length), offset_size, layout);
	}
}
