/* Finds calls without decoding the code around them, and checks the places that they return to. */
#include "arch/x86/body.h"
#include "binary/code/sites.h"

#define OPCODE_CALL 0xe8
#define OPCODE_JUMP 0xe9
#define OPCODE_SHORT_JUMP 0xeb
#define OPCODE_INDIRECT 0xff
/* The byte after that one, for a call and a jump through the word at a distance from rip. */
#define CALL_BY_SLOT 0x15
#define JUMP_BY_SLOT 0x25
#define LONGEST_TRANSFER 6

static uint64_t target_at(const uint8_t *distance_bytes, uint64_t after)
{
	int32_t distance;

	memcpy(&distance, distance_bytes, sizeof(distance));
	return after + distance;
}

static void scan_area(const struct image *image, const struct image_area *area,
		      transfer_visitor visit, void *context)
{
	for (size_t at = 0; at + LONGEST_TRANSFER <= area->size; at++) {
		const uint8_t *bytes = area->bytes + at;
		uint64_t address = area->address + at;
		const struct image_slot *slot;

		if (bytes[0] == OPCODE_CALL || bytes[0] == OPCODE_JUMP) {
			visit(context, address + 5, target_at(bytes + 1, address + 5),
			      bytes[0] == OPCODE_CALL);
		} else if (bytes[0] == OPCODE_SHORT_JUMP) {
			visit(context, address + 2, address + 2 + (int8_t)bytes[1], false);
		} else if (bytes[0] == 0x0f && (bytes[1] & 0xf0) == 0x80) {
			visit(context, address + 6, target_at(bytes + 2, address + 6), false);
		} else if (bytes[0] == OPCODE_INDIRECT &&
			   (bytes[1] == CALL_BY_SLOT || bytes[1] == JUMP_BY_SLOT)) {
			slot = image_slot(image, target_at(bytes + 2, address + 6));
			if (slot && slot->address)
				visit(context, address + 6, slot->address,
				      bytes[1] == CALL_BY_SLOT);
		}
	}
}

void image_find_transfers(const struct image *image, transfer_visitor visit, void *context)
{
	vec_foreach(area, &image->areas)
		if (area->is_code)
			scan_area(image, area, visit, context);
}

/* Decodes the instruction at `address` and the one before it. False unless that is a call. */
static bool decode_return_site(const struct body *body, uint64_t address, struct instruction *call,
			       struct instruction *next)
{
	uint64_t start;
	const struct symbol *symbol = image_function(body->image, address, &start);
	const uint8_t *bytes = symbol ? image_bytes(body->image, start, symbol->size) : NULL;

	*call = *next = (struct instruction){ .flow = FLOW_NEXT };
	if (!bytes || symbol->size > BODY_MAX_BYTES || address - start >= symbol->size ||
	    !image_may_decode(body->image, address - start))
		return false;
	for (uint64_t at = start; at <= address; at += next->length) {
		*call = *next;
		if (!x86_decode(&body->decoder, bytes + (at - start), symbol->size - (at - start),
				at, next))
			return false;
	}
	return next->address == address &&
	       (call->flow == FLOW_CALL || call->flow == FLOW_CALL_INDIRECT);
}

bool body_check_return_site(const struct body *body, uint64_t address, bool *emulated)
{
	struct instruction call, next;

	if (!decode_return_site(body, address, &call, &next))
		return false;
	*emulated = next.flags & INSTRUCTION_EMULATED;
	return !(next.flags & INSTRUCTION_REFUSED);
}

uint64_t body_find_emulated_call(const struct body *body, uint64_t address)
{
	struct instruction call, next;

	return decode_return_site(body, address, &call, &next) && call.flags & INSTRUCTION_EMULATED
		       ? call.address
		       : 0;
}
