/*
 * The ways between a function's blocks. Coverage concludes from them that a block has not run, so
 * any doubt counts as another way in.
 */
#include "arch/x86/block_ways.h"

#include "base/alloc.h"
#include "binary/elf/sort.h"

/* What may be read of a function's tables: this many entries, and more for each instruction. */
#define MIN_TABLE_ENTRIES 8192
#define TABLE_ENTRIES_EACH 16

/* Offsets in the file. */
struct side_entry {
	uint32_t target, source;
};

struct side_entries {
	const struct image *image;
	VEC(struct side_entry) list; /* by target */
	uint64_t start, size;	     /* of the function that is being scanned */
};

struct linking {
	const struct body *body;
	struct code_block *blocks;
	uint32_t *block_of; /* for each instruction: its block's index + 1, or 0 */
	bool *is_breached;  /* for each block: it can be entered in its middle */
};

static void add_side_entry(void *context, uint64_t source, uint64_t target)
{
	struct side_entries *entries = context;
	const struct image *image = entries->image;
	uint64_t start;

	if (source - entries->start >= entries->size) {
		const struct symbol *symbol = image_function(image, source, &entries->start);

		entries->size = symbol ? symbol->size : 0;
	}
	if (target - entries->start >= entries->size && image_function(image, target, &start) &&
	    start != target)
		vec_push(&entries->list,
			 { image_offset(image, target), image_offset(image, source) });
}

struct side_entries *side_entries_find(const struct code *code)
{
	struct side_entries *entries = xcalloc(1, sizeof(*entries));

	entries->image = code_image(code);
	image_find_far_jumps(entries->image, add_side_entry, entries);
	sort_by_offset(entries->list.items, entries->list.count, sizeof(struct side_entry));
	return entries;
}

void side_entries_free(struct side_entries *entries)
{
	if (entries)
		vec_free(&entries->list);
	free(entries);
}

static uint32_t block_of(const struct linking *linking, const struct instruction *instruction)
{
	return instruction ? linking->block_of[instruction - linking->body->instructions.items] : 0;
}

static const struct instruction *past_padding(const struct linking *linking,
					      const struct instruction *instruction)
{
	while (instruction && !block_of(linking, instruction) &&
	       instruction->flags & INSTRUCTION_PADDING && instruction->flow == FLOW_NEXT)
		instruction = body_next(linking->body, instruction);
	return instruction;
}

/* A jump over a lock prefix counts as one to its instruction. */
static const struct instruction *landing_at(const struct body *body, uint64_t address)
{
	return body_find(body, address) ?: body_find(body, address - 1);
}

/* The index + 1 of the block that starts there, or 0. */
static uint32_t block_from(const struct linking *linking, const struct instruction *instruction)
{
	const struct instruction *first = past_padding(linking, instruction);
	uint32_t block = block_of(linking, first);

	return block && linking->blocks[block - 1].offset ==
				       image_offset(linking->body->image, first->address)
		       ? block
		       : 0;
}

static void add_other_way_in(const struct linking *linking, const struct instruction *to)
{
	uint32_t block = block_of(linking, past_padding(linking, to));

	if (!block)
		return;
	linking->blocks[block - 1].has_other_ways_in = true;
	linking->is_breached[block - 1] |= !block_from(linking, to);
}

static void add_ways_from_outside(const struct linking *linking, const struct body_part *part,
				  const struct side_entries *entries)
{
	const struct body *body = linking->body;
	const struct frame_notes *notes = &body->image->notes;
	uint64_t offset = image_offset(body->image, part->start);

	add_other_way_in(linking, &body->instructions.items[part->first]);
	for (size_t i = frame_notes_seek_pad(notes, part->start);
	     i < notes->landing_pads.count && notes->landing_pads.items[i] < part->end; i++)
		add_other_way_in(linking, body_find(body, notes->landing_pads.items[i]));
	for (size_t i = count_up_to_offset(entries->list.items, entries->list.count,
					   sizeof(struct side_entry), offset);
	     i < entries->list.count &&
	     entries->list.items[i].target - offset < part->end - part->start;
	     i++) {
		const struct side_entry *entry = &entries->list.items[i];

		if (!body_holds(body, image_address(body->image, entry->source)))
			add_other_way_in(linking,
					 landing_at(body, part->start + (entry->target - offset)));
	}
}

/* What follows a trap or a system call may be reached without it, and long after. */
static void add_other_ways_from(const struct linking *linking, const struct instruction *from)
{
	if (from->flow < FLOW_JUMP ||
	    (from->flow == FLOW_TRAP && from->flags & INSTRUCTION_REACHED))
		add_other_way_in(linking, body_next(linking->body, from));
	if (from->flow == FLOW_JUMP || from->flow == FLOW_BRANCH)
		add_other_way_in(linking, landing_at(linking->body, from->target));
}

static void add_ways_from_inside(const struct linking *linking)
{
	vec_foreach(instruction, &linking->body->instructions) {
		if (instruction->flow == FLOW_CALL || instruction->flags & INSTRUCTION_LEA)
			add_other_way_in(linking, body_find(linking->body, instruction->target));
		if (!block_of(linking, instruction) && !(instruction->flags & INSTRUCTION_PADDING))
			add_other_ways_from(linking, instruction);
	}
}

static bool is_silent_operand(const ZydisDecodedOperand *operand, int32_t depth)
{
	switch (operand->type) {
	case ZYDIS_OPERAND_TYPE_REGISTER:
		return x86_register_number(operand->reg.value) != X86_NO_REGISTER ||
		       ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_FLAGS;
	case ZYDIS_OPERAND_TYPE_MEMORY:
		/* A write to the frame may be the one that overflows the stack. */
		return operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN ||
		       (!(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
			operand->mem.segment == ZYDIS_REGISTER_SS &&
			operand->mem.base == ZYDIS_REGISTER_RSP &&
			operand->mem.index == ZYDIS_REGISTER_NONE && operand->mem.disp.value >= 0 &&
			operand->mem.disp.value < depth);
	default:
		return true;
	}
}

static bool is_silent(const struct body *body, const struct instruction *instruction)
{
	struct x86_operands decoded;

	if (instruction->flow != FLOW_NEXT || instruction->flags & INSTRUCTION_PADDING)
		return true;
	if (!body_operands(body, instruction, &decoded) || !x86_is_quick(&decoded.instruction) ||
	    (decoded.instruction.meta.isa_ext != ZYDIS_ISA_EXT_BASE &&
	     decoded.instruction.meta.isa_ext != ZYDIS_ISA_EXT_LONGMODE))
		return false;
	for (size_t i = 0; i < decoded.instruction.operand_count; i++)
		if (!is_silent_operand(&decoded.operands[i], instruction->depth))
			return false;
	return true;
}

/* False if the block's ways out cannot be told. */
static bool link_block(const struct linking *linking, struct code_block *block,
		       struct block_span span)
{
	const struct body *body = linking->body;
	const struct instruction *last = span.last;
	uint32_t next = block_from(linking, body_next(body, last));
	uint32_t taken = last->flow == FLOW_JUMP || last->flow == FLOW_BRANCH
				 ? block_from(linking, body_find(body, last->target))
				 : 0;
	uint64_t start;

	/* A function that lies within this one has callers of its own. */
	if (!image_function(body->image, last->address, &start) || start > span.first->address)
		return false;
	if (last->flow == FLOW_NEXT && !(last->flags & INSTRUCTION_SYSCALL)) {
		block->next = next;
	} else if (last->flow == FLOW_JUMP) {
		block->next = taken;
	} else if (last->flow == FLOW_BRANCH && last->flags & INSTRUCTION_EMULATED && next &&
		   taken) {
		block->next = next;
		block->taken = taken;
		block->branch = last->address - span.first->address;
		block->condition = last->detail;
	}
	block->is_silent = block->next;
	for (const struct instruction *each = span.first; block->is_silent && each <= last; each++)
		block->is_silent = is_silent(body, each);
	return block->next;
}

/* A table's length is not known, so it is read for as long as it leads to any code. */
static void add_ways_from_table(const struct linking *linking, uint64_t table, size_t width,
				size_t *allowance)
{
	const struct body *body = linking->body;
	uint64_t address;

	for (size_t i = 0; *allowance && body_read_table(body, table, width, i, &address) &&
			   image_offset(body->image, address);
	     i++, --*allowance)
		add_other_way_in(linking, body_find(body, address));
}

/* False if the function may also jump by other means than a switch, as a computed goto does. */
static bool add_ways_from_tables(const struct linking *linking)
{
	const struct body *body = linking->body;
	size_t allowance = MIN_TABLE_ENTRIES + body->instructions.count * TABLE_ENTRIES_EACH;
	bool has_switch = false;

	for (size_t i = 0; i < body->instructions.count; i++) {
		const struct instruction *jump = &body->instructions.items[i];

		if (jump->flow != FLOW_JUMP_INDIRECT ||
		    (jump->flags & INSTRUCTION_LEAVES && body_follows_epilogue(body, i)))
			continue;
		if (!body->has_table || !body_looks_like_switch(body, i, false))
			return false;
		has_switch = true;
	}
	if (!has_switch)
		return true;
	vec_foreach(instruction, &body->instructions)
		if (instruction->flags & INSTRUCTION_LEA && body_holds(body, instruction->target))
			return false;
	vec_foreach(table, &body->tables) {
		add_ways_from_table(linking, *table, sizeof(uint64_t), &allowance);
		add_ways_from_table(linking, *table, sizeof(int32_t), &allowance);
	}
	return allowance;
}

void block_ways_find(const struct body *body, const struct side_entries *entries,
		     const struct block_span *spans, code_block_list *blocks)
{
	AUTO_FREE uint32_t *owners = xcalloc(body->instructions.count, sizeof(*owners));
	AUTO_FREE bool *is_breached = xcalloc(blocks->count, sizeof(*is_breached));
	const struct linking linking = { body, blocks->items, owners, is_breached };
	const struct instruction *first = body->instructions.items;

	if (body_neighbour_jumps_to(body, first, first + body->parts[0].count - 1))
		return;
	for (size_t i = 0; i < blocks->count; i++) {
		uint64_t start;

		blocks->items[i].has_other_ways_in =
			image_function(body->image, spans[i].first->address, &start) &&
			start == spans[i].first->address;
		for (const struct instruction *each = spans[i].first; each <= spans[i].last; each++)
			owners[each - first] = i + 1;
	}
	if (!add_ways_from_tables(&linking)) {
		vec_foreach(block, blocks)
			block->has_other_ways_in = true;
		return;
	}
	for (size_t i = 0; i < body->part_count; i++)
		add_ways_from_outside(&linking, &body->parts[i], entries);
	add_ways_from_inside(&linking);
	for (size_t i = 0; i < blocks->count; i++)
		if (is_breached[i] || !link_block(&linking, &blocks->items[i], spans[i]))
			add_other_ways_from(&linking, spans[i].last);
}
