/*
 * One step of an x86-64 stack walk. The BPF walker and the workers both compile this, so they
 * cannot disagree. Whoever includes it defines unwind_read().
 */
#pragma once

#include "bpf/arch/x86/unwind_rule.h"

#define UNWIND_INLINE static inline __attribute__((always_inline, unused))

/* Offsets in the kernel's ucontext. */
#define UCONTEXT_BP 120
#define UCONTEXT_BX 128
#define UCONTEXT_SP 160
#define UCONTEXT_PC 168

/* A frame pointer that is farther than this above the stack pointer is not one. */
#define UNWIND_MAX_GUESSED_FRAME (1 << 20)

/* Few frames need rbp or rbx, so a saved one is not read until it is. */
struct unwind_saved {
	__u64 value;
	enum {
		SAVED_IN_VALUE,
		SAVED_AT_VALUE,
		SAVED_NOWHERE
	} where;
};

struct unwind_cursor {
	__u64 pc, sp;
	struct unwind_saved bp, bx;
	__u32 interrupted;
};

enum unwind_result {
	UNWIND_STEPPED,
	UNWIND_REACHED_END,
	UNWIND_CANNOT_READ,
	UNWIND_CANNOT_GUESS,
	UNWIND_NEEDS_MORE, /* a complex rule, or a register that is lost */
};

/* Non-zero on success. */
UNWIND_INLINE int unwind_read(void *memory, __u64 address, __u64 *value);

UNWIND_INLINE int unwind_fetch(void *memory, struct unwind_saved *saved)
{
	if (saved->where == SAVED_AT_VALUE)
		saved->where = unwind_read(memory, saved->value, &saved->value) ? SAVED_IN_VALUE
										: SAVED_NOWHERE;
	return saved->where == SAVED_IN_VALUE;
}

/*
 * The address whose rule and name are the frame's: a call may be its function's last instruction.
 */
UNWIND_INLINE __u64 unwind_address(const struct unwind_cursor *cursor)
{
	return cursor->pc - !cursor->interrupted;
}

UNWIND_INLINE void unwind_cursor_load(struct unwind_cursor *cursor,
				      const struct unwind_registers *registers)
{
	cursor->pc = registers->value[UNWIND_REG_PC];
	cursor->sp = registers->value[UNWIND_REG_SP];
	cursor->bp.value = registers->value[UNWIND_REG_BP];
	cursor->bp.where = registers->known & 1 << UNWIND_REG_BP ? SAVED_IN_VALUE : SAVED_NOWHERE;
	cursor->bx.value = registers->value[UNWIND_REG_BX];
	cursor->bx.where = registers->known & 1 << UNWIND_REG_BX ? SAVED_IN_VALUE : SAVED_NOWHERE;
	cursor->interrupted = registers->interrupted;
}

UNWIND_INLINE void unwind_cursor_store(struct unwind_cursor *cursor, void *memory,
				       struct unwind_registers *registers)
{
	registers->known = 1 << UNWIND_REG_PC | 1 << UNWIND_REG_SP |
			   unwind_fetch(memory, &cursor->bp) << UNWIND_REG_BP |
			   unwind_fetch(memory, &cursor->bx) << UNWIND_REG_BX;
	registers->value[UNWIND_REG_PC] = cursor->pc;
	registers->value[UNWIND_REG_SP] = cursor->sp;
	registers->value[UNWIND_REG_BP] = cursor->bp.value;
	registers->value[UNWIND_REG_BX] = cursor->bx.value;
	registers->interrupted = cursor->interrupted;
}

UNWIND_INLINE void unwind_note_slot(struct unwind_saved *saved, __u64 cfa, __u64 slot, __u64 lost)
{
	if (slot) {
		saved->value = cfa - 8 * slot;
		saved->where = slot == lost ? SAVED_NOWHERE : SAVED_AT_VALUE;
	}
}

UNWIND_INLINE enum unwind_result unwind_signal_frame(struct unwind_cursor *cursor, void *memory)
{
	__u64 context = cursor->sp;

	if (!unwind_read(memory, context + UCONTEXT_PC, &cursor->pc) ||
	    !unwind_read(memory, context + UCONTEXT_SP, &cursor->sp))
		return UNWIND_CANNOT_READ;
	cursor->bp = (struct unwind_saved){ context + UCONTEXT_BP, SAVED_AT_VALUE };
	cursor->bx = (struct unwind_saved){ context + UCONTEXT_BX, SAVED_AT_VALUE };
	cursor->interrupted = 1;
	return UNWIND_STEPPED;
}

/* After UNWIND_NEEDS_MORE the cursor is still at the same frame. */
UNWIND_INLINE enum unwind_result unwind_step(struct unwind_cursor *cursor, struct unwind_rule rule,
					     void *memory)
{
	__u64 cfa;

	switch (rule.kind) {
	case UNWIND_SP:
		cfa = cursor->sp + rule.offset;
		break;
	case UNWIND_PLT:
		cfa = cursor->sp + ((cursor->pc & 15) >= (__u64)rule.offset ? 16 : 8);
		break;
	case UNWIND_BP:
	case UNWIND_BP_DEREF:
		if (!unwind_fetch(memory, &cursor->bp))
			return UNWIND_NEEDS_MORE;
		cfa = cursor->bp.value + rule.offset;
		if (rule.kind == UNWIND_BP)
			break;
		if (!unwind_read(memory, cfa, &cfa))
			return UNWIND_CANNOT_READ;
		cursor->bp.where = SAVED_AT_VALUE;
		rule.bp_slot = 0;
		break;
	case UNWIND_BX:
		if (!unwind_fetch(memory, &cursor->bx))
			return UNWIND_NEEDS_MORE;
		cfa = cursor->bx.value + rule.offset;
		break;
	case UNWIND_NONE:
		if (!unwind_fetch(memory, &cursor->bp) || cursor->bp.value & 7 ||
		    cursor->bp.value - cursor->sp > UNWIND_MAX_GUESSED_FRAME)
			return UNWIND_CANNOT_GUESS;
		cfa = cursor->bp.value + 16;
		rule.bp_slot = 2;
		rule.bx_slot = UNWIND_BX_LOST;
		break;
	case UNWIND_SIGNAL:
		return unwind_signal_frame(cursor, memory);
	case UNWIND_END:
		return UNWIND_REACHED_END;
	default:
		return UNWIND_NEEDS_MORE;
	}

	if (!unwind_read(memory, cfa - 8, &cursor->pc))
		return UNWIND_CANNOT_READ;
	unwind_note_slot(&cursor->bp, cfa, rule.bp_slot, UNWIND_BP_LOST);
	unwind_note_slot(&cursor->bx, cfa, rule.bx_slot, UNWIND_BX_LOST);
	cursor->sp = cfa;
	cursor->interrupted = 0;
	return UNWIND_STEPPED;
}
