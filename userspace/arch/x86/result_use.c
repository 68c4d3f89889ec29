/* Whether a function sets its result's registers, and whether a caller looks at them. */
#include "arch/x86/body.h"

#define MAX_FOLLOWED 48

static uint32_t bit_of(ZydisRegister name)
{
	uint8_t number = x86_register_number(name);

	return number == X86_NO_REGISTER ? 0 : 1u << x86_dwarf_number(number);
}

/* Clang pushes any register to align the stack, and `xor %eax, %eax` needs no value either. */
static bool ignores_operands(const struct x86_operands *decoded)
{
	const ZydisDecodedOperand *operands = decoded->operands;
	ZydisMnemonic mnemonic = decoded->instruction.mnemonic;

	if (mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_PUSH)
		return true;
	if (operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return (mnemonic == ZYDIS_MNEMONIC_OR && operands[1].imm.value.s == -1) ||
		       (mnemonic == ZYDIS_MNEMONIC_AND && operands[1].imm.value.s == 0);
	return (mnemonic == ZYDIS_MNEMONIC_XOR || mnemonic == ZYDIS_MNEMONIC_SUB ||
		mnemonic == ZYDIS_MNEMONIC_SBB) &&
	       operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER &&
	       operands[0].reg.value == operands[1].reg.value;
}

/* A bit for each register of the operands that have one of these actions, by DWARF's numbers. */
static uint32_t registers_of(const struct x86_operands *decoded, ZydisOperandActions actions)
{
	uint32_t found = 0;

	for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];

		if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->actions & actions)
			found |= bit_of(operand->reg.value);
		if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
		    actions & ZYDIS_OPERAND_ACTION_READ)
			found |= bit_of(operand->mem.base) | bit_of(operand->mem.index);
	}
	return found;
}

bool body_may_write(const struct body *body, uint32_t registers)
{
	struct x86_operands decoded;

	vec_foreach(instruction, &body->instructions) {
		if (instruction->flow == FLOW_CALL || instruction->flow == FLOW_CALL_INDIRECT ||
		    instruction->flags & INSTRUCTION_LEAVES)
			return true;
		if (body_operands(body, instruction, &decoded))
			registers &= ~registers_of(&decoded, ZYDIS_OPERAND_ACTION_MASK_WRITE);
		if (!registers)
			return true;
	}
	return false;
}

uint32_t body_registers_read_from(const struct body *body, uint64_t address)
{
	uint32_t read = 0, written = 0;

	for (int i = 0; i < MAX_FOLLOWED; i++) {
		const struct image_area *area = image_area(body->image, address);
		size_t size = area ? area->size - (address - area->address) : 0;
		const uint8_t *bytes = image_bytes(body->image, address, size);
		struct instruction instruction;
		struct x86_operands decoded;

		if (!bytes || !x86_decode(&body->decoder, bytes, size, address, &instruction) ||
		    !x86_decode_operands(&body->decoder, bytes, size, &decoded))
			break;
		if (!ignores_operands(&decoded))
			read |= registers_of(&decoded, ZYDIS_OPERAND_ACTION_MASK_READ) & ~written;
		written |= registers_of(&decoded, ZYDIS_OPERAND_ACTION_MASK_WRITE);
		if (instruction.flow == FLOW_JUMP)
			address = instruction.target;
		else if (instruction.flow == FLOW_NEXT || instruction.flow == FLOW_BRANCH)
			address += instruction.length;
		else
			break;
	}
	return read;
}
