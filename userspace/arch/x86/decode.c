#include "arch/x86/decode.h"

#include "base/macros.h"

void x86_decoder_init(struct x86_decoder *decoder)
{
	x86_decoder_init_for(decoder, false);
}

void x86_decoder_init_for(struct x86_decoder *decoder, bool is_compat)
{
	ZydisDecoderInit(&decoder->full,
			 is_compat ? ZYDIS_MACHINE_MODE_LONG_COMPAT_32 : ZYDIS_MACHINE_MODE_LONG_64,
			 is_compat ? ZYDIS_STACK_WIDTH_32 : ZYDIS_STACK_WIDTH_64);
	decoder->quick = decoder->full;
	ZydisDecoderEnableMode(&decoder->quick, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
}

bool x86_decode_operands(const struct x86_decoder *decoder, const uint8_t *bytes, size_t size,
			 struct x86_operands *out)
{
	return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder->full, bytes, size, &out->instruction,
						   out->operands));
}

uint8_t x86_register_number(ZydisRegister name)
{
	name = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
	if (name < ZYDIS_REGISTER_RAX || name > ZYDIS_REGISTER_R15)
		return X86_NO_REGISTER;
	return name - ZYDIS_REGISTER_RAX;
}

uint16_t x86_written_registers(const struct x86_operands *decoded)
{
	uint16_t written = 0;

	for (size_t i = 0; i < decoded->instruction.operand_count; i++) {
		const ZydisDecodedOperand *operand = &decoded->operands[i];
		uint8_t number;

		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		number = x86_register_number(operand->reg.value);
		if (number != X86_NO_REGISTER)
			written |= 1u << number;
	}
	return written;
}

/* The fields of the ModRM and SIB bytes, with their REX bits. */
struct fields {
	uint8_t reg;
	uint8_t rm;   /* if that is a register */
	uint8_t base; /* if it is memory, with no index */
};

static struct fields read_operands(const ZydisDecodedInstruction *raw, struct instruction *out)
{
	struct fields fields = { X86_NO_REGISTER, X86_NO_REGISTER, X86_NO_REGISTER };
	uint8_t mod = raw->raw.modrm.mod, rm = raw->raw.modrm.rm;

	if (!raw->raw.modrm.offset || raw->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
		return fields;
	fields.reg = raw->raw.modrm.reg | raw->raw.rex.R << 3;
	if (mod == 3) {
		fields.rm = rm | raw->raw.rex.B << 3;
	} else if (mod == 0 && rm == 5) {
		out->target = out->address + raw->length + raw->raw.disp.value;
	} else if (rm != 4) {
		fields.base = rm | raw->raw.rex.B << 3;
	} else {
		bool indexed = raw->raw.sib.index != 4 || raw->raw.rex.X;

		if (indexed)
			out->flags |= INSTRUCTION_INDEXED;
		if (mod == 0 && raw->raw.sib.base == 5)
			out->target = indexed ? raw->raw.disp.value : 0;
		else if (!indexed)
			fields.base = raw->raw.sib.base | raw->raw.rex.B << 3;
	}
	return fields;
}

static void set_stack(struct instruction *out, enum stack_effect effect, int64_t amount)
{
	out->stack = effect;
	out->amount = (int32_t)amount;
}

/* For `to = from + amount`. */
static void read_move(struct instruction *out, uint8_t to, uint8_t from, int64_t amount)
{
	if (to == X86_BP && from == X86_SP)
		set_stack(out, STACK_EFFECT_SET_FRAME, amount);
	else if (to == X86_SP && from == X86_BP)
		set_stack(out, STACK_EFFECT_FROM_FRAME, amount);
	else if (to == X86_SP && from == X86_SP)
		set_stack(out, STACK_EFFECT_GROW, -amount);
	else if (to == X86_SP)
		set_stack(out, STACK_EFFECT_LOAD, 0);
}

/* Of the two operands of a classic move or arithmetic opcode, bit 1 says which is written. */
static uint8_t destination(const ZydisDecodedInstruction *raw, struct fields fields)
{
	return raw->opcode < 0x8c && (raw->opcode & 0xfc) != 0x80 && raw->opcode & 2 ? fields.reg
										     : fields.rm;
}

static void read_arithmetic(const ZydisDecodedInstruction *raw, struct fields fields,
			    struct instruction *out)
{
	int64_t value = raw->raw.imm[0].value.s;
	uint8_t to = destination(raw, fields);
	bool add = raw->mnemonic == ZYDIS_MNEMONIC_ADD;

	if (raw->operand_width != 64)
		return;
	if (to == X86_SP && raw->raw.imm[0].size && raw->mnemonic != ZYDIS_MNEMONIC_AND) {
		set_stack(out, STACK_EFFECT_GROW, add ? -value : value);
	} else if (to == X86_SP) {
		set_stack(out, STACK_EFFECT_ADJUST, 0);
	} else if (add && fields.rm != X86_NO_REGISTER && !raw->raw.imm[0].size) {
		out->flags |= INSTRUCTION_ADD;
		out->detail = to;
	}
}

static void read_stack_effect(const ZydisDecodedInstruction *raw, struct fields fields,
			      struct instruction *out)
{
	bool wide = raw->operand_width == 64;

	switch (raw->mnemonic) {
	case ZYDIS_MNEMONIC_PUSH:
	case ZYDIS_MNEMONIC_PUSHFQ:
		set_stack(out, STACK_EFFECT_GROW, raw->operand_width / 8);
		break;
	case ZYDIS_MNEMONIC_POP:
	case ZYDIS_MNEMONIC_POPFQ:
		if (raw->opcode == 0x5c && !raw->raw.rex.B)
			set_stack(out, STACK_EFFECT_LOAD, 0);
		else
			set_stack(out, STACK_EFFECT_GROW, -(raw->operand_width / 8));
		break;
	case ZYDIS_MNEMONIC_LEAVE:
		set_stack(out, STACK_EFFECT_FROM_FRAME, 8);
		break;
	case ZYDIS_MNEMONIC_ENTER:
		set_stack(out, STACK_EFFECT_ADJUST, 0);
		break;
	case ZYDIS_MNEMONIC_ADD:
	case ZYDIS_MNEMONIC_SUB:
	case ZYDIS_MNEMONIC_AND:
		read_arithmetic(raw, fields, out);
		break;
	case ZYDIS_MNEMONIC_MOV:
		if (wide && raw->opcode == 0x89)
			read_move(out, fields.rm, fields.reg, 0);
		else if (wide && raw->opcode == 0x8b)
			read_move(out, fields.reg, fields.rm, 0);
		break;
	case ZYDIS_MNEMONIC_LEA:
		out->flags |= out->target ? INSTRUCTION_LEA : 0;
		if (wide)
			read_move(out, fields.reg, fields.base, raw->raw.disp.value);
		break;
	case ZYDIS_MNEMONIC_XCHG:
		if (wide && (fields.reg == X86_SP || fields.rm == X86_SP ||
			     (raw->opcode == 0x94 && !raw->raw.rex.B)))
			set_stack(out, STACK_EFFECT_LOAD, 0);
		break;
	default:
		break;
	}
}

static bool is_conditional_jump(const ZydisDecodedInstruction *raw)
{
	return raw->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
	       ((raw->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && (raw->opcode & 0xf0) == 0x70) ||
		(raw->opcode_map == ZYDIS_OPCODE_MAP_0F && (raw->opcode & 0xf0) == 0x80));
}

static void read_flow(const ZydisDecodedInstruction *raw, struct fields fields,
		      struct instruction *out)
{
	bool direct = raw->raw.imm[0].is_relative;

	if (direct) {
		out->target = out->address + raw->length + raw->raw.imm[0].value.s;
		out->flow = FLOW_BRANCH;
		out->detail = raw->opcode & 0xf;
	}
	switch (raw->mnemonic) {
	case ZYDIS_MNEMONIC_CALL:
		out->flow = direct ? FLOW_CALL : FLOW_CALL_INDIRECT;
		break;
	case ZYDIS_MNEMONIC_JMP:
		out->flow = direct ? FLOW_JUMP : FLOW_JUMP_INDIRECT;
		out->detail = fields.rm;
		break;
	case ZYDIS_MNEMONIC_RET:
		out->flow = FLOW_RETURN;
		break;
	case ZYDIS_MNEMONIC_INT3:
		out->flags |= INSTRUCTION_PADDING;
		out->flow = FLOW_TRAP;
		break;
	case ZYDIS_MNEMONIC_UD0:
	case ZYDIS_MNEMONIC_UD1:
	case ZYDIS_MNEMONIC_UD2:
	case ZYDIS_MNEMONIC_HLT:
		out->flow = FLOW_TRAP;
		break;
	case ZYDIS_MNEMONIC_SYSCALL:
	case ZYDIS_MNEMONIC_SYSENTER:
	case ZYDIS_MNEMONIC_INT:
		out->flags |= INSTRUCTION_SYSCALL;
		break;
	case ZYDIS_MNEMONIC_NOP:
		out->flags |= INSTRUCTION_PADDING;
		break;
	default:
		if (direct && !is_conditional_jump(raw))
			out->flags |= INSTRUCTION_COUNTED;
	}
}

/* Port I/O, interrupts and the like, popf and loads of ss: all would upset a single step. */
static bool opcode_is_refused(const ZydisDecodedInstruction *raw)
{
	uint8_t opcode = raw->opcode;

	if (raw->opcode_map == ZYDIS_OPCODE_MAP_0F)
		return opcode <= 0x0b || opcode == 0x34;
	if (raw->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
		return false;
	switch (opcode & 0xfc) {
	case 0x6c:
	case 0xcc:
	case 0xe4:
	case 0xec:
		return true;
	default:
		return opcode == 0x8e || opcode == 0x9c || opcode == 0x9d || opcode == 0xf1 ||
		       opcode == 0xf4 || opcode == 0xfa || opcode == 0xfb ||
		       raw->mnemonic == ZYDIS_MNEMONIC_XBEGIN;
	}
}

/* Mirrors arch/x86/kernel/uprobes.c, erring on the side of not probing. */
static void read_kernel_view(const ZydisDecodedInstruction *raw, struct instruction *out)
{
	bool one_byte = raw->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;
	bool branch = raw->raw.imm[0].is_relative && !(out->flags & INSTRUCTION_COUNTED);
	bool nop = one_byte && raw->opcode == 0x90;
	bool string = one_byte && raw->opcode >= 0xa4 && raw->opcode <= 0xaf;
	/*
	 * The kernel looks a VEX or EVEX opcode up in the one-byte map, and takes some for jumps.
	 */
	bool refused = raw->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
		       opcode_is_refused(raw) || (nop && raw->length > 1);

	for (size_t i = 0; i < raw->raw.prefix_count; i++) {
		uint8_t prefix = raw->raw.prefixes[i].value;

		if (prefix == 0x26 || prefix == 0x2e || prefix == 0x36 || prefix == 0x3e ||
		    prefix == 0xf0 || (prefix == 0x66 && branch))
			refused = true;
		if (prefix == 0x3e && out->flow == FLOW_JUMP_INDIRECT)
			out->flags |= INSTRUCTION_NO_TRACK;
		if ((prefix == 0xf2 || prefix == 0xf3) && string)
			out->flags |= INSTRUCTION_REPEATS;
	}
	/*
	 * A repeated instruction would be stepped for one round only, and newer kernels turn a
	 * five-byte nop into a call, which writes below the stack pointer.
	 */
	if (out->flags & INSTRUCTION_REPEATS ||
	    (raw->mnemonic == ZYDIS_MNEMONIC_NOP && raw->length == 5))
		refused = true;

	if (refused)
		out->flags |= INSTRUCTION_REFUSED;
	else if (branch || nop ||
		 (one_byte && (raw->opcode & 0xf8) == 0x50 &&
		  (raw->length == 1 || (raw->length == 2 && raw->raw.prefixes[0].value == 0x41))))
		out->flags |= INSTRUCTION_EMULATED;
}

static bool is_load(const ZydisDecodedInstruction *raw)
{
	return raw->operand_width == 64 &&
	       (raw->mnemonic == ZYDIS_MNEMONIC_PUSH ||
		(raw->mnemonic == ZYDIS_MNEMONIC_MOV && raw->opcode == 0x8b));
}

bool x86_decode(const struct x86_decoder *decoder, const uint8_t *bytes, size_t size,
		uint64_t address, struct instruction *out)
{
	ZydisDecodedInstruction raw;
	struct fields fields;

	if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder->quick, NULL, bytes, size, &raw)))
		return false;
	*out = (struct instruction){ .address = address, .length = raw.length };
	fields = read_operands(&raw, out);
	if ((fields.base == X86_SP || fields.base == X86_BP) && is_load(&raw)) {
		out->flags |= fields.base == X86_SP ? INSTRUCTION_LOADS_SP : INSTRUCTION_LOADS_BP;
		out->displacement = (int32_t)raw.raw.disp.value;
	}
	read_flow(&raw, fields, out);
	read_stack_effect(&raw, fields, out);
	read_kernel_view(&raw, out);
	return true;
}

bool x86_is_quick(const ZydisDecodedInstruction *instruction)
{
	switch (instruction->meta.category) {
	case ZYDIS_CATEGORY_BINARY:
		return instruction->mnemonic != ZYDIS_MNEMONIC_DIV &&
		       instruction->mnemonic != ZYDIS_MNEMONIC_IDIV;
	case ZYDIS_CATEGORY_CMOV:
	case ZYDIS_CATEGORY_CONVERT:
	case ZYDIS_CATEGORY_DATAXFER:
	case ZYDIS_CATEGORY_LOGICAL:
	case ZYDIS_CATEGORY_POP:
	case ZYDIS_CATEGORY_ROTATE:
	case ZYDIS_CATEGORY_SETCC:
	case ZYDIS_CATEGORY_SHIFT:
		return true;
	default:
		return instruction->mnemonic == ZYDIS_MNEMONIC_LEA ||
		       instruction->mnemonic == ZYDIS_MNEMONIC_LEAVE ||
		       instruction->mnemonic == ZYDIS_MNEMONIC_ENDBR64;
	}
}
