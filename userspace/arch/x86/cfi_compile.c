/* Fitting a row of CFI into an unwind_rule. */
#include "arch/x86/rule_packing.h"
#include "binary/unwind/cfi.h"

#include <dwarf.h>

/* Where the interrupted rsp is in a ucontext. */
#define UCONTEXT_SP 160
/* How far eip is above esp in i386's sigcontext. */
#define COMPAT_CONTEXT_SP_TO_PC 28

static struct unwind_rule rule_of(enum unwind_kind kind, int32_t offset)
{
	return (struct unwind_rule){ .kind = kind, .offset = offset };
}

static struct byte_cursor expression_of(const struct cfi_rule *rule)
{
	return bytes_at(rule->expression, rule->expression_size, 0);
}

static bool take_operation(struct byte_cursor *code, uint8_t opcode)
{
	if (!bytes_left(code) || *code->at != opcode)
		return false;
	code->at++;
	return true;
}

/* Takes an operation that pushes a general register plus an offset. */
static bool take_register(struct byte_cursor *code, bool compat, unsigned int *base,
			  int64_t *offset)
{
	if (!bytes_left(code) || unwind_register(*code->at - DW_OP_breg0, compat) >= UNWIND_REG_PC)
		return false;
	*base = unwind_register(*code->at++ - DW_OP_breg0, compat);
	*offset = bytes_sleb(code);
	return !code->failed;
}

static uint64_t take_addend(struct byte_cursor *code)
{
	return take_operation(code, DW_OP_plus_uconst) ? bytes_uleb(code) : 0;
}

/* Whether the register is saved at `base` + offset. */
static bool is_saved_at(const struct cfi_rule *rule, bool compat, unsigned int base,
			int64_t *offset)
{
	struct byte_cursor code = expression_of(rule);
	unsigned int found;

	return rule->kind == CFI_AT_EXPRESSION && take_register(&code, compat, &found, offset) &&
	       found == base && !bytes_left(&code);
}

/* rsp + 8 + ((rip & 15) >= threshold) << 3 */
static bool is_plt(const struct cfi_rule *cfa, bool compat, int64_t *threshold)
{
	const uint8_t head[] = { compat ? DW_OP_breg4 : DW_OP_breg7,
				 unwind_word_size(compat),
				 compat ? DW_OP_breg8 : DW_OP_breg16,
				 0,
				 DW_OP_lit15,
				 DW_OP_and };
	const uint8_t tail[] = { DW_OP_ge, compat ? DW_OP_lit2 : DW_OP_lit3, DW_OP_shl,
				 DW_OP_plus };

	if (cfa->expression_size != sizeof(head) + 1 + sizeof(tail) ||
	    memcmp(cfa->expression, head, sizeof(head)) != 0 ||
	    memcmp(cfa->expression + sizeof(head) + 1, tail, sizeof(tail)) != 0)
		return false;
	*threshold = cfa->expression[sizeof(head)] - DW_OP_lit0;
	return *threshold >= 0 && *threshold < 16;
}

/* A register and an offset, perhaps with a scaled index, then up to two loads and an addend. */
static struct unwind_rule compile_expression(struct byte_cursor code, bool compat)
{
	enum unwind_kind kind = UNWIND_DEREF;
	int64_t displacement, index_offset;
	unsigned int base;
	uint64_t addend;

	if (!take_register(&code, compat, &base, &displacement))
		return rule_of(UNWIND_COMPLEX, 0);
	if (!bytes_left(&code))
		return rule_from_register(base, displacement);
	if (base == UNWIND_REG_SP && take_register(&code, compat, &base, &index_offset)) {
		kind = UNWIND_INDEXED;
		code.failed |= index_offset || !take_operation(&code, DW_OP_lit8) ||
			       !take_operation(&code, DW_OP_mul) ||
			       !take_operation(&code, DW_OP_plus);
	}
	code.failed |= !take_operation(&code, DW_OP_deref);
	addend = take_addend(&code);
	if (kind == UNWIND_DEREF && !addend && take_operation(&code, DW_OP_deref)) {
		kind = UNWIND_DEREF_TWICE;
		addend = take_addend(&code);
	}
	if (code.failed || bytes_left(&code))
		return rule_of(UNWIND_COMPLEX, 0);
	return rule_from_memory(kind, base, displacement, addend);
}

static struct unwind_rule compile_cfa(const struct cfi_rule *cfa, bool compat)
{
	int64_t threshold;

	if (cfa->kind == CFI_IS_REGISTER)
		return rule_from_register(cfa->source, cfa->offset);
	if (cfa->kind != CFI_IS_EXPRESSION)
		return rule_of(UNWIND_COMPLEX, 0);
	return is_plt(cfa, compat, &threshold) ? rule_of(UNWIND_PLT, threshold)
					       : compile_expression(expression_of(cfa), compat);
}

static int64_t compile_slot(struct unwind_rule rule, const struct cfi_rule *saved, bool from_sp,
			    bool compat)
{
	int64_t offset = saved->offset, word = unwind_word_size(compat);

	if (saved->kind == CFI_UNCHANGED)
		return 0;
	if (!from_sp)
		return saved->kind == CFI_AT_OFFSET && offset < 0 && offset % word == 0
			       ? offset / -word
			       : SLOT_LOST;
	if (saved->kind == CFI_AT_OFFSET && rule.kind == UNWIND_SP)
		offset += rule.offset;
	else if (!is_saved_at(saved, compat, UNWIND_REG_SP, &offset))
		return SLOT_LOST;
	return offset >= 0 && offset % word == 0 ? offset / word + 1 : SLOT_LOST;
}

/*
 * False if rbp is saved where no slot can say. Hardly any caller needs the other registers, so
 * their loss is not worth leaving the kernel for.
 */
static bool compile_slots(struct unwind_rule *rule, const struct cfi_rule *registers, bool from_sp,
			  bool compat)
{
	rule->from_sp = from_sp;
	for (unsigned int number = 0; number < UNWIND_REG_PC; number++)
		if (UNWIND_CALLEE_SAVED & 1u << number)
			rule_set_slot(rule, number,
				      compile_slot(*rule, &registers[number],
						   from_sp && number < UNWIND_REG_R12, compat));
	return rule->bp_slot != UNWIND_BP_LOST || registers[UNWIND_REG_BP].kind == CFI_UNDEFINED;
}

/* gcc's frame for a function that realigns its stack and has arguments on it. */
static bool is_realigned(struct unwind_rule rule, const struct cfi_rule *bp, bool compat)
{
	int64_t offset;

	return rule.kind == UNWIND_DEREF && rule.base == UNWIND_REG_BP && !rule.addend &&
	       is_saved_at(bp, compat, UNWIND_REG_BP, &offset) && offset == 0;
}

/* i386 has two trampolines, with the context in different places, and two ways to describe them. */
static struct unwind_rule compile_signal_frame(struct unwind_rule cfa,
					       const struct cfi_rule *registers, bool compat)
{
	const struct cfi_rule *pc = &registers[UNWIND_REG_PC], *sp = &registers[UNWIND_REG_SP];
	bool is_loaded = cfa.kind == UNWIND_DEREF && cfa.base == UNWIND_REG_SP && !cfa.addend;
	int64_t at;

	if (!compat)
		return rule_of(is_loaded && cfa.displacement == UCONTEXT_SP ? UNWIND_SIGNAL
									    : UNWIND_COMPLEX,
			       0);
	if (is_loaded && is_saved_at(pc, compat, UNWIND_REG_SP, &at) &&
	    at == cfa.displacement + COMPAT_CONTEXT_SP_TO_PC)
		return rule_of(UNWIND_SIGNAL, at);
	if (cfa.kind == UNWIND_SP && pc->kind == CFI_AT_OFFSET && sp->kind == CFI_AT_OFFSET &&
	    pc->offset == (int64_t)sp->offset + COMPAT_CONTEXT_SP_TO_PC)
		return rule_of(UNWIND_SIGNAL, (int64_t)cfa.offset + pc->offset);
	return rule_of(UNWIND_COMPLEX, 0);
}

/* Whether the return address is where a call puts it. */
static bool was_called(const struct cfi_machine *machine)
{
	const struct cfi_rule *pc = &machine->state.registers[UNWIND_REG_PC];

	return pc->kind == CFI_AT_OFFSET &&
	       pc->offset == -unwind_word_size(machine->fde.cie.is_compat);
}

/*
 * OCaml marks the functions that switch stacks as signal frames, to stop debuggers from taking the
 * jump of the stack pointer for damage. They were called like any other.
 */
bool cfi_is_signal_frame(const struct cfi_machine *machine)
{
	return machine->fde.cie.is_signal_frame && !was_called(machine);
}

struct unwind_rule cfi_compile(const struct cfi_machine *machine)
{
	const struct cfi_rule *registers = machine->state.registers;
	const struct cfi_rule *pc = &registers[UNWIND_REG_PC];
	bool compat = machine->fde.cie.is_compat;
	struct unwind_rule rule = compile_cfa(&machine->state.cfa, compat);

	if (pc->kind == CFI_UNDEFINED)
		return rule_of(UNWIND_END, 0);
	if (cfi_is_signal_frame(machine))
		return compile_signal_frame(rule, registers, compat);
	if (pc->kind == CFI_IS_REGISTER && pc->source != UNWIND_REG_SP &&
	    pc->source != UNWIND_REG_BP && rule.kind == UNWIND_SP) {
		rule = rule_from_register(pc->source, rule.offset);
		rule.kind = rule.kind == UNWIND_REGISTER ? UNWIND_POPPED : UNWIND_COMPLEX;
	} else if (!was_called(machine)) {
		rule.kind = UNWIND_COMPLEX;
	}
	if (rule.kind == UNWIND_COMPLEX || registers[UNWIND_REG_SP].kind != CFI_UNCHANGED)
		return rule_of(UNWIND_COMPLEX, 0);
	if (is_realigned(rule, &registers[UNWIND_REG_BP], compat)) {
		rule = rule_of(UNWIND_BP_DEREF, rule.displacement);
		compile_slots(&rule, registers, false, compat);
		rule.bp_slot = 0;
	} else if (!compile_slots(&rule, registers, false, compat) &&
		   !compile_slots(&rule, registers, true, compat)) {
		return rule_of(UNWIND_COMPLEX, 0);
	}
	return rule;
}
