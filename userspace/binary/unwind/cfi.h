/* Running DWARF's call frame instructions and expressions. Private to binary/. */
#pragma once

#include "binary/unwind/eh_frame.h"
#include "binary/unwind/unwind_table.h"

#define CFI_MAX_SAVED_STATES 8

enum cfi_kind {
	CFI_UNCHANGED,
	CFI_UNDEFINED,
	CFI_AT_OFFSET,	   /* saved at CFA + offset */
	CFI_IS_OFFSET,	   /* is CFA + offset */
	CFI_IS_REGISTER,   /* is `source` + offset */
	CFI_AT_EXPRESSION, /* saved where the expression says */
	CFI_IS_EXPRESSION,
};

struct cfi_rule {
	const uint8_t *expression;
	int32_t offset;
	uint16_t expression_size;
	uint8_t kind;
	uint8_t source;
};

struct cfi_state {
	struct cfi_rule cfa;
	struct cfi_rule registers[UNWIND_REG_COUNT];
};

/* Goes through the rows of one FDE. `state` holds up to `end` bytes into its code. */
struct cfi_machine {
	struct fde fde;
	uint64_t end;
	struct cfi_state state, initial;
	struct cfi_state saved[CFI_MAX_SAVED_STATES];
	size_t saved_count;
};

void cfi_begin(struct cfi_machine *machine, const struct eh_frame *frame,
	       const struct fde_range *range);

/* False after the last row, and at an instruction that is bad or unknown. */
bool cfi_next_row(struct cfi_machine *machine);

/* Whether the present row leads to code that was interrupted, and not to a call. */
bool cfi_is_signal_frame(const struct cfi_machine *machine);

/* The present row, in the short form if it has one. */
struct unwind_rule cfi_compile(const struct cfi_machine *machine);

/* Applies the present row. Returns as unwind_table_step() does. */
int cfi_step(const struct cfi_machine *machine, const struct stack_memory *memory,
	     struct unwind_registers *registers);
