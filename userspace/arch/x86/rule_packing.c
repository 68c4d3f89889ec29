#include "arch/x86/rule_packing.h"

static const struct unwind_rule complex_rule = { .kind = UNWIND_COMPLEX };

struct unwind_rule rule_from_register(unsigned int base, int64_t offset)
{
	struct unwind_rule rule = { .kind = UNWIND_REGISTER };

	if (base == UNWIND_REG_SP || base == UNWIND_REG_BP) {
		rule.kind = base == UNWIND_REG_SP ? UNWIND_SP : UNWIND_BP;
		rule.offset = offset;
		return rule.offset == offset ? rule : complex_rule;
	}
	rule.base = base;
	rule.distance = offset;
	return rule.base == base && rule.distance == offset ? rule : complex_rule;
}

struct unwind_rule rule_from_memory(enum unwind_kind kind, unsigned int base, int64_t displacement,
				    uint64_t addend)
{
	struct unwind_rule rule = { .kind = kind };

	rule.base = base;
	rule.displacement = displacement;
	rule.addend = addend;
	return rule.base == base && rule.displacement == displacement && rule.addend == addend
		       ? rule
		       : complex_rule;
}

static unsigned int fit(int64_t slot, unsigned int lost)
{
	return slot < 0 || slot > lost ? lost : slot;
}

void rule_set_slot(struct unwind_rule *rule, unsigned int number, int64_t slot)
{
	unsigned int shift = 3 * (number - UNWIND_REG_R12);

	if (number == UNWIND_REG_BP) {
		rule->bp_slot = fit(slot, UNWIND_BP_LOST);
	} else if (number == UNWIND_REG_BX) {
		rule->bx_slot = fit(slot, UNWIND_BX_LOST);
	} else {
		rule->high_slots &= ~(7u << shift);
		if (slot)
			rule->high_slots |= fit(slot == 1 ? SLOT_LOST : slot - 1, UNWIND_HIGH_LOST)
					    << shift;
	}
}

int rule_slot(struct unwind_rule rule, unsigned int number)
{
	int high;

	if (number == UNWIND_REG_BP)
		return rule.bp_slot == UNWIND_BP_LOST ? SLOT_LOST : rule.bp_slot;
	if (number == UNWIND_REG_BX)
		return rule.bx_slot == UNWIND_BX_LOST ? SLOT_LOST : rule.bx_slot;
	high = rule.high_slots >> 3 * (number - UNWIND_REG_R12) & 7;
	return high == UNWIND_HIGH_LOST ? SLOT_LOST : high ? high + 1 : 0;
}
