/*
 * One step of an x86-64 stack walk. The BPF walker and the workers both compile this, so they
 * cannot disagree. Whoever includes it defines unwind_read().
 */
#pragma once

#include "bpf/arch/x86/unwind_rule.h"

/* Where the kernel's ucontext has its registers, and which word each is, in DWARF's order. */
#define UCONTEXT_REGISTERS 40
#define UCONTEXT_WORDS 0x76543210fa89becdULL
#define UCONTEXT_SP 15
#define UCONTEXT_PC 16
/* The same for i386's sigcontext, counted from edi. It lacks some of the registers. */
#define COMPAT_CONTEXT_WORDS 0x0001000032004657ULL
#define COMPAT_CONTEXT_KNOWN 0x30cf
#define COMPAT_CONTEXT_SP 3
#define COMPAT_CONTEXT_PC 10

/* A frame pointer that is farther than this above the stack pointer is not one. */
#define UNWIND_MAX_GUESSED_FRAME (1 << 20)

struct unwind_cursor {
	__u64 pc, sp;
	/*
	 * Few frames need another register, so a saved one is not read until it is. Until then it
	 * has its bit in `in_memory`, and its value here is its address. Those that a callee may
	 * overwrite are kept too: a rule names one only where the callee is known to spare it.
	 */
	__u64 value[UNWIND_REG_PC];
	__u32 known, in_memory;
	__u16 interrupted;
	__u8 trust, compat;
};

enum unwind_result {
	UNWIND_STEPPED,
	UNWIND_REACHED_END,
	UNWIND_CANNOT_READ,
	/* After these the cursor is still at the same frame. */
	UNWIND_CANNOT_GUESS,
	UNWIND_NEEDS_CFI,      /* the rule is UNWIND_COMPLEX */
	UNWIND_NEEDS_REGISTER, /* that an earlier step has lost */
};

/* Non-zero on success. */
UNWIND_INLINE int unwind_read(void *memory, __u64 address, __u64 *value);

/*
 * A word of either size. A short one is taken from the aligned 8 bytes that hold it, and without a
 * branch, which would double the paths that the verifier follows.
 */
UNWIND_INLINE int unwind_read_word(void *memory, __u64 compat, __u64 address, __u64 *value)
{
	__u64 skipped = address & 4 * compat;

	if (!unwind_read(memory, address - skipped, value))
		return 0;
	*value = *value >> 8 * skipped & ~0ULL >> 32 * compat;
	return 1;
}

UNWIND_INLINE int unwind_load(const struct unwind_cursor *cursor, void *memory, __u64 address,
			      __u64 *value)
{
	return unwind_read_word(memory, cursor->compat, address, value);
}

UNWIND_INLINE int unwind_fetch(struct unwind_cursor *cursor, void *memory, __u32 number,
			       __u64 *value)
{
	__u32 bit = 1u << number;

	if (number == UNWIND_REG_SP) {
		*value = cursor->sp;
		return 1;
	}
	*value = cursor->value[number % UNWIND_REG_PC];
	return cursor->known & bit &&
	       (!(cursor->in_memory & bit) || unwind_load(cursor, memory, *value, value));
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
	__builtin_memcpy(cursor->value, registers->value, sizeof(cursor->value));
	cursor->known = registers->known;
	cursor->in_memory = 0;
	cursor->interrupted = registers->interrupted;
	cursor->trust = registers->trust;
	cursor->compat = registers->compat & 1;
}

/* Stays in the same frame, but at a return address that a runtime has given. */
UNWIND_INLINE void unwind_cursor_move(struct unwind_cursor *cursor, __u64 pc)
{
	cursor->pc = pc;
	cursor->interrupted = 0;
	cursor->trust = UNWIND_TRUSTED;
}

/* Moves to a caller that a runtime has found. Its other registers are lost. */
UNWIND_INLINE void unwind_cursor_jump(struct unwind_cursor *cursor, __u64 pc, __u64 sp, __u64 fp)
{
	unwind_cursor_move(cursor, pc);
	cursor->sp = sp;
	cursor->value[UNWIND_REG_FP] = fp;
	cursor->known = 1u << UNWIND_REG_FP;
	cursor->in_memory = 0;
}

/* Starts to store the cursor. unwind_cursor_store_one() then adds each general register. */
UNWIND_INLINE void unwind_cursor_store_pc(const struct unwind_cursor *cursor,
					  struct unwind_registers *registers)
{
	registers->value[UNWIND_REG_PC] = cursor->pc;
	registers->known = 1 << UNWIND_REG_PC;
	registers->interrupted = cursor->interrupted;
	registers->trust = cursor->trust;
	registers->compat = cursor->compat;
}

UNWIND_INLINE void unwind_cursor_store_one(struct unwind_cursor *cursor, void *memory,
					   struct unwind_registers *registers, __u32 number)
{
	__u64 value;

	if (unwind_fetch(cursor, memory, number, &value))
		registers->known |= 1u << number;
	registers->value[number % UNWIND_REG_PC] = value;
}

UNWIND_INLINE void unwind_cursor_store(struct unwind_cursor *cursor, void *memory,
				       struct unwind_registers *registers)
{
	unwind_cursor_store_pc(cursor, registers);
	for (__u32 number = 0; number < UNWIND_REG_PC; number++)
		unwind_cursor_store_one(cursor, memory, registers, number);
}

UNWIND_INLINE void unwind_note_saved(struct unwind_cursor *cursor, __u32 number, __u64 address,
				     __u32 is_lost)
{
	cursor->value[number] = address;
	cursor->in_memory |= 1u << number;
	cursor->known = (cursor->known | 1u << number) ^ is_lost << number;
}

UNWIND_INLINE void unwind_note_high(struct unwind_cursor *cursor, __u32 index, __u64 cfa,
				    __u32 slots, __u64 word)
{
	__u64 slot = slots >> 3 * index & 7;

	if (slot)
		unwind_note_saved(cursor, UNWIND_REG_R12 + index, cfa - word - word * slot,
				  (slot + 1) / (UNWIND_HIGH_LOST + 1));
}

UNWIND_INLINE __u64 unwind_slot_address(const struct unwind_cursor *cursor, struct unwind_rule rule,
					__u64 cfa, __u64 slot, __u64 word)
{
	return rule.from_sp ? cursor->sp + word * (slot - 1) : cfa - word * slot;
}

/* Lost is the greatest value of each slot, which a division finds without a branch to verify. */
UNWIND_INLINE void unwind_note_slots(struct unwind_cursor *cursor, struct unwind_rule rule,
				     __u64 cfa, __u64 word)
{
	__u32 bp_slot = rule.bp_slot, bx_slot = rule.bx_slot;

	if (bp_slot)
		unwind_note_saved(cursor, UNWIND_REG_BP,
				  unwind_slot_address(cursor, rule, cfa, bp_slot, word),
				  (bp_slot + 1) / (UNWIND_BP_LOST + 1));
	if (bx_slot)
		unwind_note_saved(cursor, UNWIND_REG_BX,
				  unwind_slot_address(cursor, rule, cfa, bx_slot, word),
				  (bx_slot + 1) / (UNWIND_BX_LOST + 1));
	if (!rule.high_slots)
		return;
	unwind_note_high(cursor, 0, cfa, rule.high_slots, word);
	unwind_note_high(cursor, 1, cfa, rule.high_slots, word);
	unwind_note_high(cursor, 2, cfa, rule.high_slots, word);
	unwind_note_high(cursor, 3, cfa, rule.high_slots, word);
}

UNWIND_INLINE enum unwind_result
unwind_leave_frame(struct unwind_cursor *cursor, struct unwind_rule rule, __u64 cfa, __u64 compat)
{
	if (rule.bx_slot || rule.bp_slot || rule.high_slots)
		unwind_note_slots(cursor, rule, cfa, unwind_word_size(compat));
	cursor->sp = cfa;
	cursor->interrupted = 0;
	cursor->trust = rule.inferred ? UNWIND_UNCHECKED : UNWIND_TRUSTED;
	return UNWIND_STEPPED;
}

/* The rest of a step, once the CFA is known. */
UNWIND_INLINE enum unwind_result unwind_return(struct unwind_cursor *cursor,
					       struct unwind_rule rule, void *memory, __u64 cfa,
					       __u64 compat)
{
	if (!unwind_read_word(memory, compat, cfa - unwind_word_size(compat), &cursor->pc))
		return UNWIND_CANNOT_READ;
	return unwind_leave_frame(cursor, rule, cfa, compat);
}

/* Nearly every rule is of one kind, whose step is short enough to be inlined into a walk. */
#define unwind_is_common(cursor, rule) ((rule).kind == UNWIND_SP && !(cursor)->compat)
#define unwind_step_common(cursor, rule, memory) \
	unwind_return(cursor, rule, memory, (cursor)->sp + (rule).offset, 0)

UNWIND_INLINE enum unwind_result unwind_signal_frame(struct unwind_cursor *cursor,
						     struct unwind_rule rule, void *memory)
{
	__u64 saved = cursor->sp + UCONTEXT_REGISTERS, words = UCONTEXT_WORDS;
	__u64 word = 8, pc = UCONTEXT_PC, sp = UCONTEXT_SP, known = (1 << UNWIND_REG_PC) - 1;

	if (cursor->compat) {
		saved = cursor->sp + rule.offset - 4ULL * COMPAT_CONTEXT_PC;
		words = COMPAT_CONTEXT_WORDS, known = COMPAT_CONTEXT_KNOWN;
		word = 4, pc = COMPAT_CONTEXT_PC, sp = COMPAT_CONTEXT_SP;
	}
	if (!unwind_load(cursor, memory, saved + word * pc, &cursor->pc) ||
	    !unwind_load(cursor, memory, saved + word * sp, &cursor->sp))
		return UNWIND_CANNOT_READ;
	for (__u32 number = 0; number < UNWIND_REG_PC; number++)
		cursor->value[number] = saved + word * (words >> 4 * number & 15);
	cursor->known = cursor->in_memory = known;
	cursor->interrupted = 1;
	cursor->trust = UNWIND_TRUSTED;
	return UNWIND_STEPPED;
}

/* For the kinds that start from a register, whose value is `base`. False if a read fails. */
UNWIND_INLINE int unwind_find_cfa(struct unwind_cursor *cursor, struct unwind_rule *rule,
				  void *memory, __u64 base, __u64 *cfa)
{
	switch (rule->kind) {
	case UNWIND_BP:
		*cfa = base + rule->offset;
		return 1;
	case UNWIND_REGISTER:
		*cfa = base + rule->distance;
		return 1;
	case UNWIND_POPPED:
		*cfa = cursor->sp + rule->distance;
		return 1;
	case UNWIND_CLONE:
		*cfa = cursor->sp + rule->offset;
		return 1;
	case UNWIND_BP_DEREF:
		unwind_note_saved(cursor, UNWIND_REG_BP, base, 0);
		return unwind_load(cursor, memory, base + rule->offset, cfa);
	case UNWIND_INDEXED:
		base = cursor->sp + 8 * base;
		break;
	default:
		break;
	}
	if (!unwind_load(cursor, memory, base + rule->displacement, cfa) ||
	    (rule->kind == UNWIND_DEREF_TWICE && !unwind_load(cursor, memory, *cfa, cfa)))
		return 0;
	*cfa += rule->addend;
	return 1;
}

/*
 * gcc's 32-bit main() aligns the stack, and puts its frame pointer under a copy of the return
 * address, 16 bytes below the real one. Recursion looks alike, but has a frame there.
 */
UNWIND_INLINE int unwind_is_realigned(void *memory, __u64 frame)
{
	__u64 own, above;

	return frame % 16 == 8 && unwind_read(memory, frame, &own) &&
	       unwind_read(memory, frame + 16, &above) && own >> 32 == above >> 32 &&
	       (__u32)own != frame + 16;
}

/* By the frame pointer, for code that has no rule, such as all that V8 generates. */
UNWIND_INLINE enum unwind_result unwind_step_guessed(struct unwind_cursor *cursor, void *memory,
						     __u64 compat)
{
	struct unwind_rule rule = { .bp_slot = 2,
				    .bx_slot = UNWIND_BX_LOST,
				    .high_slots = UNWIND_ALL_HIGH_LOST };
	__u64 word = unwind_word_size(compat), base, cfa;

	if (!unwind_fetch(cursor, memory, UNWIND_REG_BP, &base) || base & (word - 1) ||
	    base - cursor->sp > UNWIND_MAX_GUESSED_FRAME)
		return UNWIND_CANNOT_GUESS;
	cfa = base + 2 * word;
	if (compat && unwind_is_realigned(memory, base))
		cfa += 16, rule.bp_slot += 4;
	return unwind_return(cursor, rule, memory, cfa, compat);
}

#define UNWIND_SCAN_WORDS 16
#define UNWIND_SCAN_SAVED 3 /* registers that such code has pushed before it makes a call */

/*
 * The rule for generated code such as YJIT's, which has no frame pointer and a frame of a few
 * words: its return address is the first of the `words` at the stack pointer that points into the
 * code that calls it. None if there is no such word, or if `fp` is a frame pointer after all.
 */
UNWIND_INLINE struct unwind_rule unwind_scan(const struct unwind_cursor *cursor, const __u64 *words,
					     __u64 fp, __u64 host_start, __u64 host_size)
{
	for (__u32 i = 0; i < UNWIND_SCAN_WORDS && fp != cursor->sp + 8ULL * i; i++)
		if (words[i] - host_start < host_size &&
		    (i >= UNWIND_SCAN_SAVED || cursor->interrupted))
			return (struct unwind_rule){ .kind = UNWIND_SP,
						     .offset = (__s32)(8 * i + 8),
						     .inferred = 1,
						     .bx_slot = UNWIND_BX_LOST,
						     .high_slots = UNWIND_ALL_HIGH_LOST };
	return (struct unwind_rule){ .kind = UNWIND_NONE };
}

UNWIND_INLINE __u32 unwind_base_register(struct unwind_rule rule)
{
	if (rule.kind == UNWIND_BP || rule.kind == UNWIND_BP_DEREF)
		return UNWIND_REG_BP;
	return rule.kind == UNWIND_CLONE ? UNWIND_REG_AX : rule.base;
}

UNWIND_INLINE enum unwind_result unwind_step(struct unwind_cursor *cursor, struct unwind_rule rule,
					     void *memory)
{
	__u64 cfa, base = 0, word = unwind_word_size(cursor->compat);

	if (rule.kind == UNWIND_END)
		return UNWIND_REACHED_END;
	if (rule.kind == UNWIND_NONE)
		return rule.inferred ? UNWIND_CANNOT_GUESS
				     : unwind_step_guessed(cursor, memory, cursor->compat);
	if (rule.kind == UNWIND_SP) {
		cfa = cursor->sp + rule.offset;
	} else if (rule.kind == UNWIND_PLT) {
		cfa = cursor->sp + ((cursor->pc & 15) >= (__u64)rule.offset ? 2 * word : word);
	} else if (rule.kind == UNWIND_SIGNAL) {
		return unwind_signal_frame(cursor, rule, memory);
	} else if (rule.kind >= UNWIND_COMPLEX) {
		return UNWIND_NEEDS_CFI;
	} else if (!unwind_fetch(cursor, memory, unwind_base_register(rule), &base)) {
		return UNWIND_NEEDS_REGISTER;
	} else if (rule.kind == UNWIND_CLONE && !base) {
		return UNWIND_REACHED_END;
	} else if (!unwind_find_cfa(cursor, &rule, memory, base, &cfa)) {
		return UNWIND_CANNOT_READ;
	}

	if (rule.kind != UNWIND_POPPED)
		return unwind_return(cursor, rule, memory, cfa, cursor->compat);
	cursor->pc = base;
	return unwind_leave_frame(cursor, rule, cfa, cursor->compat);
}
