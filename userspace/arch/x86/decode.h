/* One x86-64 instruction, boiled down to what probing needs to know of it. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_CALL_INDIRECT,
	FLOW_BRANCH, /* conditional */
	/* The rest never go on to the next instruction. */
	FLOW_JUMP,
	FLOW_JUMP_INDIRECT,
	FLOW_RETURN,
	FLOW_TRAP,
};

enum stack_effect {
	STACK_EFFECT_NONE,
	STACK_EFFECT_GROW,	 /* by `amount`, which may be negative */
	STACK_EFFECT_SET_FRAME,	 /* rbp = rsp + amount */
	STACK_EFFECT_FROM_FRAME, /* rsp = rbp + amount */
	STACK_EFFECT_ADJUST,	 /* by an amount that is not known */
	STACK_EFFECT_LOAD,	 /* rsp comes from another register, or from memory */
};

enum instruction_flags {
	INSTRUCTION_EMULATED = 1 << 0, /* the kernel needs no single step for a probe here */
	INSTRUCTION_REFUSED = 1 << 1,  /* the kernel will not probe it, or would get it wrong */
	INSTRUCTION_PADDING = 1 << 2,
	INSTRUCTION_REPEATS = 1 << 3,
	INSTRUCTION_SYSCALL = 1 << 4,
	INSTRUCTION_LOADS_SP = 1 << 5,	/* moves or pushes the word at rsp + `displacement` */
	INSTRUCTION_LOADS_BP = 1 << 6,	/* likewise rbp */
	INSTRUCTION_LEA = 1 << 7,	/* takes the address `target` */
	INSTRUCTION_INDEXED = 1 << 8,	/* has an operand with a scaled index */
	INSTRUCTION_ADD = 1 << 9,	/* of two 64-bit registers */
	INSTRUCTION_NO_TRACK = 1 << 10, /* a jump that the compiler marked as one through a table */
	INSTRUCTION_COUNTED = 1 << 11,	/* a branch that the flags do not decide: loop, jrcxz */
	/* Set by x86_body.c. */
	INSTRUCTION_REACHED = 1 << 12,
	INSTRUCTION_TARGET = 1 << 13, /* of a jump */
	INSTRUCTION_LEAVES = 1 << 14, /* a jump to another function */
};

struct instruction {
	uint64_t address;
	uint64_t target; /* of a direct branch; else the fixed address in an operand, or 0 */
	int32_t amount, displacement;
	/* Set by x86_body.c: bytes from rsp, and from rbp, up to the return address. */
	int32_t depth, frame;
	uint16_t flags;
	uint8_t length, flow, stack;
	uint8_t detail; /* a branch's condition; the register of an add or an indirect jump */
};

#define X86_NO_REGISTER 0xff

struct x86_decoder {
	ZydisDecoder quick, full;
};

void x86_decoder_init(struct x86_decoder *decoder);

/* With `is_compat` it reads i386 code, for which x86_decode() tells no effects on the stack. */
void x86_decoder_init_for(struct x86_decoder *decoder, bool is_compat);

bool x86_decode(const struct x86_decoder *decoder, const uint8_t *bytes, size_t size,
		uint64_t address, struct instruction *out);

/* With all operands, at several times the cost. */
struct x86_operands {
	ZydisDecodedInstruction instruction;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

bool x86_decode_operands(const struct x86_decoder *decoder, const uint8_t *bytes, size_t size,
			 struct x86_operands *out);

/* Numbers of the general registers, as instructions encode them. */
enum {
	X86_AX,
	X86_CX,
	X86_DX,
	X86_BX,
	X86_SP,
	X86_BP,
	X86_SI,
	X86_DI,
	X86_R8,
	X86_R9
};

/* The number of the general register that holds this one, or X86_NO_REGISTER. */
uint8_t x86_register_number(ZydisRegister name);

/* DWARF's number for one of those. */
static inline uint8_t x86_dwarf_number(uint8_t number)
{
	static const uint8_t first[] = { 0, 2, 1, 3, 7, 6, 4, 5 };

	return number < X86_R8 ? first[number] : number;
}

static inline bool x86_is_high_byte(ZydisRegister name)
{
	return name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;
}

/* A bit for each general register that may be written. */
uint16_t x86_written_registers(const struct x86_operands *decoded);

/* Whether it only moves or computes, in a few cycles. Its operands may still fault. */
bool x86_is_quick(const ZydisDecodedInstruction *instruction);
