/* Fitting numbers into the narrow fields of an unwind_rule. */
#pragma once

#include "bpf/arch/x86/unwind_rule.h"

#include <stdint.h>

/* A register that is saved, but where no slot can say. */
#define SLOT_LOST (-1)

/* Each gives UNWIND_COMPLEX if the numbers do not fit. `base` is a register in DWARF's order. */
struct unwind_rule rule_from_register(unsigned int base, int64_t offset);
struct unwind_rule rule_from_memory(enum unwind_kind kind, unsigned int base, int64_t displacement,
				    uint64_t addend);

/* `number` is a callee-saved register. A slot that does not fit is stored as lost. */
void rule_set_slot(struct unwind_rule *rule, unsigned int number, int64_t slot);
int rule_slot(struct unwind_rule rule, unsigned int number);
