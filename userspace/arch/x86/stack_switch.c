/* Finds code that changes to another stack by hand, as coroutine libraries do. */
#include "arch/x86/body.h"

#define BIT(number) (1u << (number))
#define CALLEE_SAVED (BIT(X86_BX) | BIT(X86_BP) | 0xf000u)
#define MAX_SLOTS 64

/*
 * Variable-length arrays and realigned frames also load rsp, but with a copy of it. This follows
 * the copies through registers and the frame, in the order of the instructions in memory.
 */
struct copies {
	uint16_t registers;
	struct {
		uint8_t base;
		int64_t displacement;
	} slots[MAX_SLOTS];
	size_t slot_count;
	bool realigned;
};

static bool holds_copy(const struct copies *copies, ZydisRegister name)
{
	uint8_t number = x86_register_number(name);

	return number != X86_NO_REGISTER && (copies->registers | BIT(X86_SP)) & BIT(number);
}

static bool is_copy(const struct copies *copies, const ZydisDecodedOperand *operand)
{
	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		return holds_copy(copies, operand->reg.value);
	if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY)
		return false;
	if (operand->mem.type == ZYDIS_MEMOP_TYPE_AGEN)
		return holds_copy(copies, operand->mem.base) ||
		       holds_copy(copies, operand->mem.index);
	for (size_t i = 0; i < copies->slot_count; i++)
		if (copies->slots[i].base == x86_register_number(operand->mem.base) &&
		    copies->slots[i].displacement == operand->mem.disp.value)
			return true;
	return false;
}

static void note_slot(struct copies *copies, const ZydisDecodedOperand *slot)
{
	if (!holds_copy(copies, slot->mem.base) || is_copy(copies, slot) ||
	    copies->slot_count == MAX_SLOTS)
		return;
	copies->slots[copies->slot_count].base = x86_register_number(slot->mem.base);
	copies->slots[copies->slot_count++].displacement = slot->mem.disp.value;
}

static void follow_copies(struct copies *copies, const struct x86_operands *decoded)
{
	const ZydisDecodedOperand *to = &decoded->operands[0], *from = &decoded->operands[1];
	uint16_t written = x86_written_registers(decoded);

	switch (decoded->instruction.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_LEA:
		if (!is_copy(copies, from))
			break;
		if (to->type == ZYDIS_OPERAND_TYPE_MEMORY)
			note_slot(copies, to);
		copies->registers |= written;
		return;
	case ZYDIS_MNEMONIC_AND:
		copies->realigned |= written & BIT(X86_SP);
		return;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
		return;
	default:
		break;
	}
	/* Those registers keep a copy across other paths and epilogues that lie in between. */
	copies->registers &= ~written | CALLEE_SAVED;
}

static bool restores_own_stack(const struct copies *copies, const struct x86_operands *decoded)
{
	const ZydisDecodedOperand *from = &decoded->operands[1];

	if (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_LEA)
		/* gcc pushes and pops the register that points above a realigned frame. */
		return is_copy(copies, from) || (copies->realigned && from->mem.disp.value < 0);
	if (decoded->instruction.mnemonic != ZYDIS_MNEMONIC_MOV)
		return false;
	return is_copy(copies, from) ||
	       (from->type == ZYDIS_OPERAND_TYPE_MEMORY && from->mem.base == ZYDIS_REGISTER_RBP &&
		from->mem.disp.value < 0 && holds_copy(copies, ZYDIS_REGISTER_RBP));
}

static bool loads_stack_pointer(const struct body *body)
{
	vec_foreach(instruction, &body->instructions)
		if (instruction->stack == STACK_EFFECT_LOAD)
			return true;
	return false;
}

bool body_switches_stack(const struct body *body)
{
	struct copies copies = { 0 };
	struct x86_operands decoded;

	if (!loads_stack_pointer(body))
		return false;
	/* The first round finds the copies that are made further down than where they are used. */
	for (int round = 0; round < 2; round++) {
		copies.registers &= CALLEE_SAVED;
		vec_foreach(instruction, &body->instructions) {
			if (!body_operands(body, instruction, &decoded))
				return true;
			if (round && instruction->stack == STACK_EFFECT_LOAD &&
			    !restores_own_stack(&copies, &decoded))
				return true;
			follow_copies(&copies, &decoded);
		}
	}
	return false;
}

/* A cheap test of three bytes, which lets all but a few functions go undecoded. */
static bool may_load_stack_pointer(const uint8_t *bytes)
{
	uint8_t rex = bytes[0], opcode = bytes[1], modrm = bytes[2];
	bool in_reg = (modrm & 0x38) == 0x20 && !(rex & 4),
	     in_rm = (modrm & 0xc7) == 0xc4 && !(rex & 1);

	if ((rex & 0xf8) != 0x48)
		return false;
	switch (opcode) {
	case 0x89:
		return in_rm && !(rex == 0x48 && modrm == 0xec);
	case 0x8b:
		return in_reg;
	case 0x8d:
		return in_reg && !(rex == 0x48 && (modrm == 0x65 || modrm == 0xa5));
	case 0x87:
		return in_reg || in_rm;
	default:
		return false;
	}
}

static bool is_stack_load(const struct body *body, const struct image_area *area, size_t at)
{
	struct instruction instruction;

	return x86_decode(&body->decoder, area->bytes + at, area->size - at, area->address + at,
			  &instruction) &&
	       instruction.stack == STACK_EFFECT_LOAD;
}

static uint64_t find_in_area(struct body *body, const struct image_area *area)
{
	for (size_t at = 0; at + 3 <= area->size; at++) {
		const struct symbol *symbol;
		uint64_t start;

		if (!may_load_stack_pointer(area->bytes + at) || !is_stack_load(body, area, at))
			continue;
		symbol = image_function(body->image, area->address + at, &start);
		/*
		 * Code that no table describes was written by hand, and gets no benefit of doubt.
		 */
		if (!symbol)
			return area->address + at;
		/* Compilers split functions; they do not switch stacks. */
		if (!image_is_part(body->image, symbol) &&
		    (body_decode(body, start) || body_switches_stack(body)))
			return area->address + at;
		at = MAX(at, start + symbol->size - 1 - area->address);
	}
	return 0;
}

uint64_t image_find_stack_switch(const struct image *image)
{
	CLEANUP(body_freep) struct body *body = body_new(image);
	uint64_t found = 0;

	vec_foreach(area, &image->areas)
		if (area->is_code && !found)
			found = find_in_area(body, area);
	return found;
}
