/* Runs a function's first instructions on symbols: each register holds a path from the entry. */
#include "arch/x86/body.h"

#include "bpf/arch/unwind_rule.h"

#define MAX_INSTRUCTIONS 256
#define REGISTERS 16
/* Where an aligned stack pointer is taken to be: far from any place that is really known. */
#define ALIGNED_PLACE (-(INT64_C(1) << 30))
/* A frame that grows by more than this later on was not all made by the prologue. */
#define MAX_LATER_GROWTH 1024

struct machine {
	struct value_path registers[REGISTERS];
	struct prologue *out;
};

static const struct value_path unknown;

static bool is_on_stack(const struct value_path *path)
{
	return path->bits == 64 && path->base == UNWIND_REG_SP && !path->load_count;
}

static struct value_path moved(struct value_path path, int64_t distance)
{
	path.offset += distance;
	return path.bits == 64 && distance == (int32_t)distance ? path : unknown;
}

static struct value_path register_value(const struct machine *machine, ZydisRegister name)
{
	uint8_t number = x86_register_number(name);

	return number == X86_NO_REGISTER || x86_is_high_byte(name) ? unknown
								   : machine->registers[number];
}

static struct value_path address_of(const struct machine *machine,
				    const ZydisDecodedOperand *operand)
{
	const ZydisDecodedOperandMem *memory = &operand->mem;

	if (memory->index != ZYDIS_REGISTER_NONE || memory->segment == ZYDIS_REGISTER_FS ||
	    memory->segment == ZYDIS_REGISTER_GS)
		return unknown;
	return moved(register_value(machine, memory->base), memory->disp.value);
}

static const struct prologue_store *find_store(const struct prologue *prologue, int64_t place,
					       uint32_t size)
{
	vec_foreach(store, &prologue->stores)
		if (place < store->place + store->size && store->place < place + size)
			return store;
	return NULL;
}

static struct value_path load(const struct machine *machine, const ZydisDecodedOperand *operand)
{
	struct value_path address = address_of(machine, operand);
	const struct prologue_store *store;

	if (!is_on_stack(&address))
		return path_load(address, 0, operand->size / 8);
	store = find_store(machine->out, address.offset, operand->size / 8);
	if (store)
		return store->place == address.offset ? store->source : unknown;
	return address.offset > 0 ? path_load(address, 0, operand->size / 8) : unknown;
}

static struct value_path value_of(const struct machine *machine, const ZydisDecodedOperand *operand)
{
	struct value_path value = unknown;

	if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
		value = register_value(machine, operand->reg.value);
	else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
		value = load(machine, operand);
	return path_part(value, 0, MIN(value.bits, operand->size), false);
}

/* What the instruction leaves in its first operand. */
static struct value_path result_of(const struct machine *machine,
				   const struct x86_operands *decoded)
{
	const ZydisDecodedOperand *to = &decoded->operands[0], *from = &decoded->operands[1];
	bool has_constant = decoded->instruction.operand_count_visible == 2 &&
			    from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE;
	struct value_path old = has_constant ? value_of(machine, to) : unknown;

	switch (decoded->instruction.mnemonic) {
	case ZYDIS_MNEMONIC_MOV:
	case ZYDIS_MNEMONIC_MOVZX:
	case ZYDIS_MNEMONIC_MOVSX:
	case ZYDIS_MNEMONIC_MOVSXD:
		return value_of(machine, from);
	case ZYDIS_MNEMONIC_LEA:
		return to->size == 64 ? address_of(machine, from) : unknown;
	case ZYDIS_MNEMONIC_ADD:
		return has_constant ? moved(old, from->imm.value.s) : unknown;
	case ZYDIS_MNEMONIC_SUB:
		return has_constant ? moved(old, -from->imm.value.s) : unknown;
	case ZYDIS_MNEMONIC_AND:
		if (is_on_stack(&old))
			return path_from(UNWIND_REG_SP, ALIGNED_PLACE);
		/* LLVM does that to each bool. */
		return has_constant && from->imm.value.u == 1 && to->size == 8 ? old : unknown;
	default:
		return unknown;
	}
}

static void store(struct machine *machine, const ZydisDecodedOperand *operand,
		  struct value_path value)
{
	struct value_path address = address_of(machine, operand);

	if (is_on_stack(&address) && !find_store(machine->out, address.offset, operand->size / 8))
		vec_push(&machine->out->stores, { address.offset, operand->size / 8, value });
}

static void run(struct machine *machine, const struct x86_operands *decoded)
{
	const ZydisDecodedOperand *to = decoded->operands;
	ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
	struct value_path result = result_of(machine, decoded), sp = machine->registers[X86_SP];
	uint16_t written = x86_written_registers(decoded);
	bool sets = decoded->instruction.operand_count_visible &&
		    to->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;

	if (sets && to->type == ZYDIS_OPERAND_TYPE_MEMORY)
		store(machine, to, result);
	for (int number = 0; number < REGISTERS; number++)
		if (written & 1u << number ||
		    (mnemonic == ZYDIS_MNEMONIC_CALL &&
		     !(UNWIND_CALLEE_SAVED & 1u << x86_dwarf_number(number))))
			machine->registers[number] = unknown;
	if (sets && to->type == ZYDIS_OPERAND_TYPE_REGISTER && !x86_is_high_byte(to->reg.value) &&
	    x86_register_number(to->reg.value) != X86_NO_REGISTER)
		machine->registers[x86_register_number(to->reg.value)] = result;
	/* What is pushed is no parameter: compilers push anything to make room for one. */
	if (mnemonic == ZYDIS_MNEMONIC_PUSH)
		machine->registers[X86_SP] = moved(sp, -(int64_t)sizeof(uint64_t));
	else if (mnemonic == ZYDIS_MNEMONIC_CALL)
		machine->registers[X86_SP] = sp;
}

/* The frame stands once the first call is made, and until the epilogue. */
static void note_frame(const struct machine *machine)
{
	const struct value_path *sp = &machine->registers[X86_SP],
				*bp = &machine->registers[X86_BP];
	struct prologue *out = machine->out;

	out->knows_stack_pointer &= is_on_stack(sp);
	out->stack_pointer = MIN(out->stack_pointer, sp->offset);
	if (!out->knows_frame_pointer && is_on_stack(bp)) {
		out->knows_frame_pointer = true;
		out->frame_pointer = bp->offset;
	}
}

/* A compiler may put the prologue off until after a branch, or make a large frame in a loop. */
static bool has_whole_frame(const struct body *body, int64_t stack_pointer)
{
	int64_t deepest = 0;

	vec_foreach(instruction, &body->instructions)
		deepest = MAX(deepest, instruction->depth);
	return stack_pointer ? deepest + stack_pointer <= MAX_LATER_GROWTH : !deepest;
}

void body_follow_prologue(const struct body *body, uint64_t address, uint64_t until,
			  struct prologue *out)
{
	const struct instruction *instruction = body_find(body, address);
	struct machine machine = { .out = out };
	struct x86_operands decoded;
	bool has_called = false;

	out->knows_stack_pointer = true;
	for (int number = 0; number < REGISTERS; number++)
		machine.registers[number] = path_from(x86_dwarf_number(number), 0);
	for (int i = 0; instruction && instruction->flow < FLOW_BRANCH && i < MAX_INSTRUCTIONS &&
			body_operands(body, instruction, &decoded);
	     i++, instruction = body_next(body, instruction)) {
		if (instruction->address == until ||
		    decoded.instruction.mnemonic == ZYDIS_MNEMONIC_POP ||
		    decoded.instruction.mnemonic == ZYDIS_MNEMONIC_LEAVE)
			break;
		run(&machine, &decoded);
		has_called |= instruction->flow != FLOW_NEXT;
		if (!has_called)
			note_frame(&machine);
	}
	for (int number = 0; instruction && instruction->address == until && number < REGISTERS;
	     number++)
		out->registers[x86_dwarf_number(number)] = machine.registers[number];
	out->knows_stack_pointer &= has_whole_frame(body, out->stack_pointer);
}
