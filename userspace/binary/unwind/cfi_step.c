/* Following a row of CFI in full, expressions and all. */
#include "binary/unwind/cfi.h"

#include <dwarf.h>

#define MAX_DEPTH 32
#define MAX_OPERATIONS 1024

struct evaluation {
	const struct stack_memory *memory;
	const struct unwind_registers *registers;
	uint64_t stack[MAX_DEPTH];
	size_t depth;
	int failure;
};

static uint64_t fail(struct evaluation *e, int failure)
{
	e->failure = e->failure ?: failure;
	return 0;
}

static void push(struct evaluation *e, uint64_t value)
{
	if (e->depth < MAX_DEPTH)
		e->stack[e->depth++] = value;
	else
		fail(e, -EINVAL);
}

static uint64_t pop(struct evaluation *e)
{
	return e->depth ? e->stack[--e->depth] : fail(e, -EINVAL);
}

static uint64_t peek(struct evaluation *e, size_t below_top)
{
	return below_top < e->depth ? e->stack[e->depth - 1 - below_top] : fail(e, -EINVAL);
}

static uint64_t register_value(struct evaluation *e, uint64_t number)
{
	if (number >= UNWIND_REG_COUNT || !(e->registers->known & 1u << number))
		return fail(e, -EINVAL);
	return e->registers->value[number];
}

/* For a number that is DWARF's, as those in expressions are. */
static uint64_t operand_value(struct evaluation *e, uint64_t number)
{
	return register_value(e, unwind_register(number, e->registers->compat));
}

/* Memory comes in aligned words of 8 bytes, of which a 32-bit program's are the halves. */
static uint64_t load(struct evaluation *e, uint64_t address)
{
	uint64_t value, skipped = e->registers->compat ? address & 4 : 0;

	if (e->failure || !e->memory->read(e->memory->context, address - skipped, &value))
		return fail(e, -EFAULT);
	return e->registers->compat ? (uint32_t)(value >> 8 * skipped) : value;
}

static uint64_t load_part(struct evaluation *e, uint64_t address, uint64_t size)
{
	if (size < 1 || size > sizeof(uint64_t))
		return fail(e, -EINVAL);
	return load(e, address) & UINT64_MAX >> (64 - 8 * size);
}

static uint64_t combine(struct evaluation *e, uint8_t opcode)
{
	uint64_t b = pop(e), a = pop(e);

	switch (opcode) {
	case DW_OP_plus:
		return a + b;
	case DW_OP_minus:
		return a - b;
	case DW_OP_mul:
		return a * b;
	case DW_OP_div:
		if (!b)
			return fail(e, -EINVAL);
		return b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
	case DW_OP_mod:
		return b ? a % b : fail(e, -EINVAL);
	case DW_OP_and:
		return a & b;
	case DW_OP_or:
		return a | b;
	case DW_OP_xor:
		return a ^ b;
	case DW_OP_shl:
		return b < 64 ? a << b : 0;
	case DW_OP_shr:
		return b < 64 ? a >> b : 0;
	case DW_OP_shra:
		return (int64_t)a >> MIN(b, 63);
	case DW_OP_eq:
		return a == b;
	case DW_OP_ne:
		return a != b;
	case DW_OP_lt:
		return (int64_t)a < (int64_t)b;
	case DW_OP_le:
		return (int64_t)a <= (int64_t)b;
	case DW_OP_gt:
		return (int64_t)a > (int64_t)b;
	case DW_OP_ge:
		return (int64_t)a >= (int64_t)b;
	default:
		return fail(e, -EINVAL);
	}
}

/* The operations that leave one new value. */
static uint64_t compute(struct evaluation *e, uint8_t opcode, struct byte_cursor *code)
{
	uint64_t number;

	switch (opcode) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return opcode - DW_OP_lit0;
	case DW_OP_breg0 ... DW_OP_breg31:
		return operand_value(e, opcode - DW_OP_breg0) + bytes_sleb(code);
	case DW_OP_reg0 ... DW_OP_reg31:
		return operand_value(e, opcode - DW_OP_reg0);
	case DW_OP_regx:
		return operand_value(e, bytes_uleb(code));
	case DW_OP_bregx:
		number = bytes_uleb(code);
		return operand_value(e, number) + bytes_sleb(code);
	case DW_OP_const1u ... DW_OP_const8s:
		/* They come in pairs of unsigned and signed, doubling in size. */
		number = 1 << (opcode - DW_OP_const1u) / 2;
		return opcode & 1 ? (uint64_t)bytes_signed(code, number)
				  : bytes_unsigned(code, number);
	case DW_OP_constu:
	case DW_OP_consts:
		return bytes_leb128(code, opcode == DW_OP_consts);
	case DW_OP_dup:
		return peek(e, 0);
	case DW_OP_over:
		return peek(e, 1);
	case DW_OP_pick:
		return peek(e, bytes_unsigned(code, 1));
	case DW_OP_deref:
		return load(e, pop(e));
	case DW_OP_deref_size:
		return load_part(e, pop(e), bytes_unsigned(code, 1));
	case DW_OP_abs:
		number = pop(e);
		return (int64_t)number < 0 ? -number : number;
	case DW_OP_plus_uconst:
		return pop(e) + bytes_uleb(code);
	case DW_OP_neg:
		return -pop(e);
	case DW_OP_not:
		return ~pop(e);
	default:
		return combine(e, opcode);
	}
}

static uint64_t run_expression(struct evaluation *e, const struct cfi_rule *rule)
{
	struct byte_cursor code = bytes_at(rule->expression, rule->expression_size, 0);

	for (int budget = MAX_OPERATIONS; bytes_left(&code) && !e->failure; budget--) {
		uint8_t opcode = bytes_unsigned(&code, 1);

		if (opcode == DW_OP_skip || opcode == DW_OP_bra) {
			int64_t distance = bytes_signed(&code, 2);

			if (!code.failed && (opcode == DW_OP_skip || pop(e)))
				code = bytes_at(rule->expression, rule->expression_size,
						code.at - rule->expression + distance);
		} else if (opcode == DW_OP_swap) {
			uint64_t top = pop(e), second = pop(e);

			push(e, top);
			push(e, second);
		} else if (opcode == DW_OP_rot) {
			uint64_t top = pop(e), second = pop(e), third = pop(e);

			push(e, top);
			push(e, third);
			push(e, second);
		} else if (opcode == DW_OP_drop) {
			pop(e);
		} else if (opcode != DW_OP_nop) {
			push(e, compute(e, opcode, &code));
		}
		if (code.failed || !budget)
			fail(e, -EINVAL);
	}
	return pop(e);
}

static uint64_t follow(struct evaluation *e, const struct cfi_rule *rule, uint64_t cfa)
{
	switch (rule->kind) {
	case CFI_AT_OFFSET:
		return load(e, cfa + rule->offset);
	case CFI_IS_OFFSET:
		return cfa + rule->offset;
	case CFI_IS_REGISTER:
		return register_value(e, rule->source) + rule->offset;
	case CFI_AT_EXPRESSION:
		return load(e, run_expression(e, rule));
	case CFI_IS_EXPRESSION:
		return run_expression(e, rule);
	default:
		return fail(e, -EINVAL);
	}
}

int cfi_step(const struct cfi_machine *machine, const struct stack_memory *memory,
	     struct unwind_registers *registers)
{
	const struct cfi_state *state = &machine->state;
	struct unwind_registers caller = { .interrupted = cfi_is_signal_frame(machine),
					   .compat = registers->compat };
	struct evaluation e = { .memory = memory, .registers = registers };
	uint64_t cfa;

	if (state->registers[UNWIND_REG_RETURN].kind == CFI_UNDEFINED)
		return UNWIND_STEP_END;
	cfa = follow(&e, &state->cfa, 0);
	if (e.failure)
		return e.failure;
	for (int i = 0; i < UNWIND_REG_COUNT; i++) {
		const struct cfi_rule *rule = &state->registers[i];

		e.failure = e.depth = 0;
		push(&e, cfa);
		if (rule->kind == CFI_UNCHANGED && i == UNWIND_REG_SP)
			caller.value[i] = cfa;
		else if (rule->kind == CFI_UNCHANGED && i != UNWIND_REG_PC)
			caller.value[i] = register_value(&e, i);
		else
			caller.value[i] = follow(&e, rule, cfa);
		if (!e.failure)
			caller.known |= 1u << i;
		else if (i == UNWIND_REG_SP || i == UNWIND_REG_RETURN)
			return e.failure;
	}
	caller.value[UNWIND_REG_PC] = caller.value[UNWIND_REG_RETURN];
	caller.known |= 1u << UNWIND_REG_PC;
	*registers = caller;
	return 0;
}
