#include "binary/code/references.h"

#include "arch/x86/decode.h"

#define CODE_MAX 1024

/* The constant that it adds to its first operand, or 0. */
static int64_t addend_of(const struct x86_operands *decoded)
{
	const ZydisDecodedOperand *second = &decoded->operands[1];

	if (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_ADD &&
	    second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return second->imm.value.s;
	return decoded->instruction.mnemonic == ZYDIS_MNEMONIC_INC;
}

static void add_memory(const ZydisDecodedOperand *operand, uint64_t next, bool is_increment,
		       reference_list *out)
{
	const ZydisDecodedOperandMem *memory = &operand->mem;
	bool is_address = memory->type == ZYDIS_MEMOP_TYPE_AGEN;
	struct reference found = { .value = memory->disp.value,
				   .kind = REFERENCE_FIELD,
				   .size = operand->size / 8,
				   .is_increment = is_increment };

	if (memory->base == ZYDIS_REGISTER_RSP || memory->index != ZYDIS_REGISTER_NONE)
		return;
	if (memory->base == ZYDIS_REGISTER_RIP)
		found.value += next;
	if (memory->base == ZYDIS_REGISTER_RIP || memory->base == ZYDIS_REGISTER_NONE)
		found.kind = is_address ? REFERENCE_ADDRESS : REFERENCE_GLOBAL;
	if (memory->segment == ZYDIS_REGISTER_FS)
		found.kind = REFERENCE_THREAD;
	vec_push(out, found);
}

static void add_instruction(const struct x86_operands *decoded, uint64_t next, reference_list *out)
{
	const ZydisDecodedOperand *first = decoded->operands;
	ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
	bool is_direct = first->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	int64_t addend = addend_of(decoded);

	if (mnemonic == ZYDIS_MNEMONIC_CALL)
		vec_push(out, { .value = is_direct ? next + first->imm.value.s : 0,
				.kind = REFERENCE_CALL,
				.next = next });
	else if (mnemonic == ZYDIS_MNEMONIC_JMP && is_direct)
		vec_push(out, { .value = next + first->imm.value.s, .kind = REFERENCE_JUMP });
	else if (addend > 0 && first->type == ZYDIS_OPERAND_TYPE_REGISTER &&
		 first->reg.value == ZYDIS_REGISTER_RDI)
		vec_push(out, { .value = addend, .kind = REFERENCE_MEMBER });
	else if (mnemonic != ZYDIS_MNEMONIC_NOP)
		for (int i = 0; i < decoded->instruction.operand_count_visible; i++)
			if (first[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
				add_memory(&first[i], next, addend == 1, out);
}

/*
 * Where a linker has simplified the access to a program's thread-local variable, one instruction
 * puts its offset into a register, and a later one uses that with %fs.
 */
struct held_offset {
	ZydisRegister holder;
	int64_t value;
};

static void follow_offset(struct x86_operands *decoded, struct held_offset *held)
{
	ZydisDecodedOperand *to = &decoded->operands[0], *from = &decoded->operands[1];

	if (decoded->instruction.mnemonic != ZYDIS_MNEMONIC_MOV ||
	    to->type != ZYDIS_OPERAND_TYPE_REGISTER)
		return;
	if (from->type == ZYDIS_OPERAND_TYPE_MEMORY && from->mem.segment == ZYDIS_REGISTER_FS &&
	    from->mem.base == held->holder)
		from->mem.disp.value += held->value;
	if (from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && from->imm.value.s < 0)
		*held = (struct held_offset){ to->reg.value, from->imm.value.s };
	else if (to->reg.value == held->holder)
		*held = (struct held_offset){ 0 };
}

void references_find(const struct binary *binary, uint64_t address, size_t size,
		     reference_list *out)
{
	struct held_offset held = { 0 };
	struct x86_operands decoded;
	struct x86_decoder decoder;
	uint8_t code[CODE_MAX];
	uint64_t offset;

	size = MIN(size, sizeof(code));
	if (!address || binary_is_compat(binary) ||
	    !binary_address_to_offset(binary, address, &offset) ||
	    binary_read(binary, offset, code, size) < 0)
		return;
	x86_decoder_init(&decoder);
	for (size_t at = 0;
	     at < size && x86_decode_operands(&decoder, code + at, size - at, &decoded);) {
		at += decoded.instruction.length;
		follow_offset(&decoded, &held);
		add_instruction(&decoded, address + at, out);
	}
}

bool references_ends_with_branch(const uint8_t *code, size_t size, int64_t *distance)
{
	int32_t operand;

	if (size < 6 || code[size - 6] != 0x0f || code[size - 5] >> 4 != 8)
		return false;
	memcpy(&operand, code + size - sizeof(operand), sizeof(operand));
	*distance = operand;
	return true;
}
