#include "binary/code/blocks.h"

#include "arch/x86/block_ways.h"

#define MAX_REFUSED_RUN 64

typedef VEC(struct block_span) span_list;

uint64_t code_first_probe(const struct code *code, uint64_t offset)
{
	const struct image *image = code_image(code);
	uint64_t address = image_address(image, offset), start;
	const struct symbol *symbol = image_function(image, address, &start);
	const struct image_area *area = image_area(image, address);
	struct instruction instruction;
	struct x86_decoder decoder;

	if (!symbol || !area)
		return 0;
	x86_decoder_init(&decoder);
	for (int i = 0; i < MAX_REFUSED_RUN && address - start < MAX(symbol->size, 1); i++) {
		uint64_t at = address - area->address;

		if (!x86_decode(&decoder, area->bytes + at, area->size - at, address, &instruction))
			break;
		if (!(instruction.flags & INSTRUCTION_REFUSED))
			return area->offset + at;
		if (instruction.flow != FLOW_NEXT)
			break;
		address += instruction.length;
	}
	return 0;
}

/* A pad may lead to a cold part, and so to more pads. */
static const char *reach_landing_pads(struct body *body)
{
	const struct frame_notes *notes = &body->image->notes;
	const char *problem = NULL;

	for (size_t part = 0; part < body->part_count; part++)
		for (size_t i = frame_notes_seek_pad(notes, body->parts[part].start);
		     !problem && i < notes->landing_pads.count &&
		     notes->landing_pads.items[i] < body->parts[part].end;
		     i++)
			problem = body_reach_landing_pad(body, notes->landing_pads.items[i]);
	return problem;
}

/* Adds the block that starts at `first`, and returns the instruction after it. */
static const struct instruction *add_block(const struct body *body, const struct instruction *first,
					   code_block_list *blocks, span_list *spans)
{
	const struct instruction *last = first, *probe = NULL, *next;
	bool only_padding = true;

	for (;; last = next) {
		if (!probe && !(last->flags & INSTRUCTION_REFUSED))
			probe = last;
		/* A one-byte nop is how unoptimised code gives a line an instruction. */
		only_padding &= last->flags & INSTRUCTION_PADDING && last->length > 1;
		next = body_next(body, last);
		if (!next || last->flow != FLOW_NEXT || last->flags & INSTRUCTION_SYSCALL ||
		    next->flags & INSTRUCTION_TARGET)
			break;
	}
	if (!probe || only_padding)
		return last + 1;
	vec_push(blocks, (struct code_block){
				 .offset = image_offset(body->image, first->address),
				 .size = last->address + last->length - first->address,
				 .probe = probe->address - first->address,
				 .has_other_ways_in = true,
			 });
	vec_push(spans, { first, last });
	return last + 1;
}

const char *code_blocks(const struct code *code, uint64_t offset,
			const struct side_entries *entries, code_block_list *blocks)
{
	CLEANUP(body_freep) struct body *body = body_new(code_image(code));
	const struct instruction *instruction, *end;
	AUTO_VEC span_list spans = { 0 };
	const char *problem;

	problem = body_decode_reachable(body, image_address(body->image, offset))
			  ?: reach_landing_pads(body);
	if (problem)
		return problem;
	instruction = body->instructions.items;
	end = instruction + body->instructions.count;
	while (instruction < end)
		instruction = instruction->flags & INSTRUCTION_REACHED
				      ? add_block(body, instruction, blocks, &spans)
				      : instruction + 1;
	if (entries && spans.count)
		block_ways_find(body, entries, spans.items, blocks);
	return NULL;
}
