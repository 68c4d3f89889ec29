#include "runtimes/node/maglev.h"

#include "base/macros.h"
#include "binary/code/references.h"

#include <stdlib.h>
#include <string.h>

/* A relocation's first byte has a tag below a step in the code, or below its mode if it is long. */
#define TAG_BITS 2
#define TAG_LONG 3
#define JUMP_SHIFT 6
enum relocation_mode {
	MODE_FIRST_WITH_DATA = 15,
	MODE_CHARACTER = 17,
	MODE_INLINING,
	MODE_REASON,
	MODE_JUMP = 22,
};

struct exit {
	uint32_t offset;
	struct node_position position;
};

typedef VEC(struct exit) exit_list;

/* Follows the instructions. Each entry has a return address, an index, an exit + 1, and more. */
struct safepoints {
	uint32_t stack_slots, count;
	uint32_t has_exits : 1, registers_size : 3, offset_size : 3, index_size : 3;
	uint32_t tagged_slots;
};

/* The nearest exits' positions, and the offsets of the ends of what leads to them. */
struct neighbours {
	const struct exit *before, *after;
	uint32_t before_end, after_end;
};

/* Relocations are written from the end of their array. Past its start, there are zeros. */
static uint32_t take_backwards(const struct description_part *table, size_t *left, int size)
{
	uint32_t value = 0;

	for (int i = 0; i < size && *left; i++)
		value |= (uint32_t)table->bytes.items[--*left] << 8 * i;
	return value;
}

static void read_exits(const struct description_part *table, exit_list *exits)
{
	uint32_t offset = 0, character = 0;

	for (size_t left = table->bytes.count; left;) {
		uint32_t first = take_backwards(table, &left, 1), mode = first >> TAG_BITS, data;

		if ((first & TAG_LONG) != TAG_LONG) {
			offset += first >> TAG_BITS;
		} else if (mode == MODE_JUMP) {
			data = 0x80;
			for (int shift = JUMP_SHIFT; data & 0x80 && shift < 32; shift += 7) {
				data = take_backwards(table, &left, 1);
				offset += (data & 0x7f) << shift;
			}
		} else {
			offset += take_backwards(table, &left, 1);
			if (mode < MODE_FIRST_WITH_DATA)
				continue;
			data = take_backwards(table, &left, mode == MODE_REASON ? 1 : 4);
			if (mode == MODE_CHARACTER)
				character = data + 1;
			else if (mode == MODE_INLINING)
				vec_push(exits, { offset, { character, data + 1, character } });
		}
	}
}

static int compare_exits(const void *offset, const void *exit)
{
	uint64_t left = *(const uint64_t *)offset, right = ((const struct exit *)exit)->offset;

	return (left > right) - (left < right);
}

static void note(struct neighbours *near, const exit_list *exits, uint32_t place, uint32_t end,
		 uint64_t target)
{
	const struct exit *exit =
		bsearch(&target, exits->items, exits->count, sizeof(*exit), compare_exits);

	if (exit && end <= place && end > near->before_end)
		near->before = exit, near->before_end = end;
	else if (exit && end > place && end < near->after_end)
		near->after = exit, near->after_end = end;
}

static void note_calls(struct neighbours *near, const exit_list *exits, uint32_t place,
		       const uint8_t *table, size_t size)
{
	struct safepoints head;
	size_t step;

	if (size < sizeof(head))
		return;
	memcpy(&head, table, sizeof(head));
	step = 2U * head.offset_size + head.index_size + 1 + head.registers_size;
	if (!head.has_exits || head.offset_size > sizeof(uint32_t))
		return;
	for (size_t at = sizeof(head); head.count-- && at + step <= size; at += step) {
		uint32_t end = 0, exit = 0;

		memcpy(&end, table + at, head.offset_size);
		memcpy(&exit, table + at + head.offset_size + head.index_size, head.offset_size);
		note(near, exits, place, end, exit - 1);
	}
}

/* Few other bytes look like a jump to the very start of an exit. */
static void note_checks(struct neighbours *near, const exit_list *exits, uint32_t place,
			const uint8_t *instructions, size_t size)
{
	int64_t distance;

	for (size_t end = MIN(place, size); end > near->before_end; end--)
		if (references_ends_with_branch(instructions, end, &distance))
			note(near, exits, place, end, end + distance);
	for (size_t end = (size_t)place + 1; end <= size && end < near->after_end; end++)
		if (references_ends_with_branch(instructions, end, &distance))
			note(near, exits, place, end, end + distance);
}

static struct node_position in_common(const struct description *code, struct node_position one,
				      struct node_position other)
{
	int32_t function;

	while (one.inlining != other.inlining)
		if (!node_leave_inlined(code, one.inlining > other.inlining ? &one : &other,
					&function))
			return (struct node_position){ 0 };
	one.or_character = other.character;
	return one;
}

struct node_position node_maglev_position(const struct description *code,
					  uint32_t instructions_size, uint32_t place)
{
	const struct description_part *body = &code->parts[NODE_BODY];
	struct neighbours near = { .after_end = UINT32_MAX };
	AUTO_VEC exit_list exits = { 0 };

	if (code->parts[NODE_RELOCATIONS].is_cut || body->is_cut || place >= instructions_size ||
	    instructions_size > body->bytes.count)
		return (struct node_position){ 0 };
	read_exits(&code->parts[NODE_RELOCATIONS], &exits);
	if (!exits.count)
		return (struct node_position){ 0 };
	note_calls(&near, &exits, place, body->bytes.items + instructions_size,
		   body->bytes.count - instructions_size);
	if (near.after && near.after_end == place + 1)
		return near.after->position;
	note_checks(&near, &exits, place, body->bytes.items, instructions_size);
	if (!near.before || !near.after)
		return (struct node_position){ 0 };
	return in_common(code, near.before->position, near.after->position);
}
