/* Fitting a row of CFI into an unwind_rule. */
#include "binary/unwind/cfi.h"

#include <dwarf.h>

/* Where the interrupted rsp is in a ucontext. */
#define UCONTEXT_SP 160

static struct unwind_rule rule_of(enum unwind_kind kind, int32_t offset)
{
	return (struct unwind_rule){ .kind = kind, .offset = offset };
}

/* Whether the expression is `base` + offset, and then a load if `deref`. */
static bool is_relative_to(const struct cfi_rule *rule, int base, bool deref, int64_t *offset)
{
	struct byte_cursor code = bytes_at(rule->expression, rule->expression_size, 0);

	if (bytes_unsigned(&code, 1) != (uint64_t)DW_OP_breg0 + base)
		return false;
	*offset = bytes_sleb(&code);
	if (deref && bytes_unsigned(&code, 1) != DW_OP_deref)
		return false;
	return !code.failed && !bytes_left(&code) && *offset == (int32_t)*offset;
}

/* rsp + 8 + ((rip & 15) >= threshold) << 3 */
static bool is_plt(const struct cfi_rule *cfa, int64_t *threshold)
{
	static const uint8_t head[] = { DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and };
	static const uint8_t tail[] = { DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus };

	if (cfa->expression_size != sizeof(head) + 1 + sizeof(tail) ||
	    memcmp(cfa->expression, head, sizeof(head)) != 0 ||
	    memcmp(cfa->expression + sizeof(head) + 1, tail, sizeof(tail)) != 0)
		return false;
	*threshold = cfa->expression[sizeof(head)] - DW_OP_lit0;
	return *threshold >= 0 && *threshold < 16;
}

static struct unwind_rule compile_cfa(const struct cfi_rule *cfa)
{
	int64_t offset;

	if (cfa->kind == CFI_IS_REGISTER && cfa->source == UNWIND_REG_SP)
		return rule_of(UNWIND_SP, cfa->offset);
	if (cfa->kind == CFI_IS_REGISTER && cfa->source == UNWIND_REG_BP)
		return rule_of(UNWIND_BP, cfa->offset);
	if (cfa->kind == CFI_IS_REGISTER && cfa->source == UNWIND_REG_BX)
		return rule_of(UNWIND_BX, cfa->offset);
	if (cfa->kind == CFI_IS_EXPRESSION && is_plt(cfa, &offset))
		return rule_of(UNWIND_PLT, offset);
	if (cfa->kind == CFI_IS_EXPRESSION && is_relative_to(cfa, UNWIND_REG_BP, true, &offset))
		return rule_of(UNWIND_BP_DEREF, offset);
	return rule_of(UNWIND_COMPLEX, 0);
}

/* Negative if no slot can say where the register is. */
static int compile_slot(const struct cfi_rule *rule, int lost)
{
	if (rule->kind == CFI_UNCHANGED)
		return 0;
	if (rule->kind == CFI_UNDEFINED)
		return lost;
	if (rule->kind != CFI_AT_OFFSET || rule->offset >= 0 || rule->offset % 8 ||
	    rule->offset / -8 >= lost)
		return -1;
	return rule->offset / -8;
}

static bool is_signal_trampoline(const struct cfi_machine *machine)
{
	const struct cfi_rule *cfa = &machine->state.cfa;
	int64_t offset;

	return cfa->kind == CFI_IS_EXPRESSION &&
	       is_relative_to(cfa, UNWIND_REG_SP, true, &offset) && offset == UCONTEXT_SP;
}

struct unwind_rule cfi_compile(const struct cfi_machine *machine)
{
	const struct cfi_rule *registers = machine->state.registers;
	const struct cfi_rule *pc = &registers[UNWIND_REG_PC], *bp = &registers[UNWIND_REG_BP];
	struct unwind_rule rule = compile_cfa(&machine->state.cfa);
	int bp_slot = compile_slot(bp, UNWIND_BP_LOST);
	int bx_slot = compile_slot(&registers[UNWIND_REG_BX], UNWIND_BX_LOST);
	int64_t offset;

	if (pc->kind == CFI_UNDEFINED)
		return rule_of(UNWIND_END, 0);
	if (machine->fde.cie.is_signal_frame)
		return rule_of(is_signal_trampoline(machine) ? UNWIND_SIGNAL : UNWIND_COMPLEX, 0);
	if (rule.kind == UNWIND_BP_DEREF) {
		bool at_bp = bp->kind == CFI_AT_EXPRESSION &&
			     is_relative_to(bp, UNWIND_REG_BP, false, &offset) && offset == 0;

		bp_slot = at_bp ? 0 : -1;
	}
	if (rule.kind == UNWIND_COMPLEX || pc->kind != CFI_AT_OFFSET || pc->offset != -8 ||
	    registers[UNWIND_REG_SP].kind != CFI_UNCHANGED || bp_slot < 0)
		return rule_of(UNWIND_COMPLEX, 0);
	rule.bp_slot = bp_slot;
	/* Hardly any caller needs rbx, so its loss is not worth leaving the kernel for. */
	rule.bx_slot = bx_slot < 0 ? UNWIND_BX_LOST : bx_slot;
	return rule;
}
