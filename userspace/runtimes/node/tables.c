#include "runtimes/node/tables.h"

#include <string.h>

#define OPERAND_SCALES 3
#define PREFIXES 4 /* the opcodes that widen the next one's operands: by 2, 4, 2 and 4 */

struct inlining {
	uint64_t position;
	int32_t function;
};

/* Seven bits to a byte, the low ones first. False if the table ends in it. */
static bool read_unsigned(const struct description_part *table, size_t *at, uint64_t *value)
{
	*value = 0;
	for (int shift = 0; *at < table->bytes.count && shift < 64; shift += 7) {
		uint8_t byte = table->bytes.items[(*at)++];

		*value |= (uint64_t)(byte & 0x7f) << shift;
		if (!(byte & 0x80))
			return true;
	}
	return false;
}

/* The lowest bit marks a position in the C++ of a builtin. */
static struct node_position unpack(uint64_t bits)
{
	uint32_t character = bits & 1 ? 0 : bits >> 1 & 0x3fffffff;

	return (struct node_position){ character, bits >> 31 & 0xffff, character };
}

/*
 * Each entry is a step in the code, from -1, and a step in the packed position. The lowest bit of
 * the first tells a statement from an expression, and that of the second is its sign.
 */
struct node_position node_position_at(const struct description *code, uint32_t place)
{
	const struct description_part *table = &code->parts[NODE_POSITIONS];
	uint64_t offset = 0, position = 0, step;
	size_t at = 0;

	if (place == NODE_NO_PLACE)
		return unpack(0);
	while (read_unsigned(table, &at, &step)) {
		offset += step >> 1;
		if (offset > (uint64_t)place + 1)
			return unpack(position);
		if (!read_unsigned(table, &at, &step))
			break;
		position += step >> 1 ^ -(step & 1);
	}
	return unpack(table->is_cut ? 0 : position);
}

bool node_leave_inlined(const struct description *code, struct node_position *position,
			int32_t *function)
{
	const struct description_part *table = &code->parts[NODE_INLININGS];
	struct inlining entry;

	if (position->inlining > table->bytes.count / sizeof(entry))
		return false;
	memcpy(&entry, table->bytes.items + (position->inlining - 1) * sizeof(entry),
	       sizeof(entry));
	/* A caller's entry comes first, so there is no cycle. */
	if (unpack(entry.position).inlining >= position->inlining)
		return false;
	*position = unpack(entry.position);
	*function = entry.function;
	return true;
}

/* With its prefix; 0 if it is not known. */
static size_t bytecode_size(const struct description *code, size_t at)
{
	const struct description_part *opcodes = &code->parts[NODE_OPCODES];
	const struct description_part *sizes = &code->parts[NODE_OPCODE_SIZES];
	size_t count = sizes->bytes.count / OPERAND_SCALES, scale = 0;

	if (at < opcodes->bytes.count && opcodes->bytes.items[at] < PREFIXES)
		scale = 1 + opcodes->bytes.items[at++] % 2;
	if (at >= opcodes->bytes.count || opcodes->bytes.items[at] >= count || sizes->is_cut)
		return 0;
	return (scale != 0) + sizes->bytes.items[scale * count + opcodes->bytes.items[at]];
}

/* The table has the size of the prologue, and then that of each bytecode's instructions. */
uint32_t node_bytecode_at(const struct description *code, uint32_t place)
{
	const struct description_part *table = &code->parts[NODE_POSITIONS];
	size_t at = 0, bytecode = 0, size = 1;
	uint64_t end, step;

	if (!read_unsigned(table, &at, &end) || place < end)
		return NODE_NO_PLACE;
	for (; size && read_unsigned(table, &at, &step); bytecode += size) {
		end += step;
		if (place < end)
			return bytecode;
		size = bytecode_size(code, bytecode);
	}
	return NODE_NO_PLACE;
}

uint32_t node_line_at(const struct description *script, uint32_t character)
{
	const struct description_part *part = &script->parts[NODE_NEWLINES];
	uint64_t byte = (uint64_t)character * part->width;
	struct node_newlines chunk;
	uint32_t line;

	if (byte / NODE_CHUNK >= part->bytes.count / sizeof(chunk))
		return 0;
	memcpy(&chunk, part->bytes.items + byte / NODE_CHUNK * sizeof(chunk), sizeof(chunk));
	byte %= NODE_CHUNK;
	line = 1 + chunk.before + __builtin_popcount(chunk.bits[byte / 8] & ((1 << byte % 8) - 1));
	for (size_t i = 0; i < byte / 8; i++)
		line += __builtin_popcount(chunk.bits[i]);
	return line;
}
