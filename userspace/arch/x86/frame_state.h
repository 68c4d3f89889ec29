/*
 * What is known of a function's frame at one instruction, and how the next instruction changes it.
 * Registers are numbered in DWARF's order.
 */
#pragma once

#include "arch/x86/decode.h"
#include "bpf/arch/x86/unwind_rule.h"

#define FRAME_DEPTH_UNKNOWN (-1)
#define FRAME_ALIGNMENT 16

enum effect_kind {
	EFFECT_OTHER,
	EFFECT_PUSH,	    /* `from`, if that is a register */
	EFFECT_PUSH_MEMORY, /* the word at from + amount */
	EFFECT_POP,	    /* into `to`, likewise */
	EFFECT_COPY,	    /* to = from + amount */
	EFFECT_LOAD,	    /* to = *(from + amount) */
	EFFECT_STORE,	    /* *(to + amount) = from */
	EFFECT_SWAP,
	EFFECT_COMPARE, /* rsp with `from` */
	EFFECT_LEAVE,
	EFFECT_CALL, /* of a function that pops `amount` bytes of its arguments */
};

/* An instruction, as far as it concerns the frame. */
struct frame_effect {
	int32_t amount;
	uint16_t written; /* a bit for each register that gets a value which `kind` does not tell */
	uint8_t kind, to, from;
	uint8_t base; /* of a memory operand */
};

/* Whether it is one that only kernels use, so that in a program its bytes are data. */
bool x86_is_unfit_for_programs(const ZydisDecodedInstruction *instruction);

struct frame_effect frame_effect_of(const struct x86_operands *decoded);

/*
 * A value is `offset` bytes from its origin. Each time rsp moves by an amount that is not known,
 * as when it is realigned, it becomes a new origin.
 */
struct frame_value {
	int32_t offset;
	uint32_t origin;
};

enum {
	ORIGIN_UNKNOWN,
	ORIGIN_CALLER, /* the register is as it was on entry */
	ORIGIN_CFA,
	ORIGIN_FIRST_MOVED,
};

struct frame_state {
	struct frame_value registers[UNWIND_REG_PC];
	struct frame_value saved_at[UNWIND_REG_PC]; /* where the caller's values are */
	struct frame_value spilled_at, spilled;	    /* a copy of the old rsp, in memory */
	uint32_t origins;			    /* how many are in use */
	int32_t body_depth;			    /* of the frame, without a call's arguments */
	uint8_t return_register;		    /* while the return address is popped */
	uint8_t compared;			    /* the register just compared with rsp */
	uint8_t alignment;			    /* of the stack at a call */
	bool has_locals, has_called;
	bool has_changed; /* in a way that may change the rule; for the caller to clear */
	/* It has used or overwritten a register that a called function has no right to. */
	bool breaks_convention;
};

void frame_state_at_entry(struct frame_state *state);

/* From what frame_state_rule() and _depth() gave. False if the rule does not tell enough. */
bool frame_state_from_rule(struct frame_state *state, struct unwind_rule rule, int32_t depth);

/* False if the instruction makes no sense in that frame, as when it pops more than there is. */
bool frame_state_apply(struct frame_state *state, const struct frame_effect *effect);

/* After a comparison of rsp, which ends a loop that touches each page of a large frame. */
void frame_state_branch(struct frame_state *state, bool is_equal);

/* Bytes from rsp up to the CFA. */
int32_t frame_state_depth(const struct frame_state *state);

/* UNWIND_NONE if the CFA cannot be found. */
struct unwind_rule frame_state_rule(const struct frame_state *state);

/* Whether the rule finds the CFA in that frame too. */
bool frame_state_fits(const struct frame_state *state, struct unwind_rule rule);

/* For a jump that is made with no frame up, and so may enter a function. */
void frame_state_expect_prologue(struct frame_state *state);

void frame_state_forget_sp(struct frame_state *state);
void frame_state_forget_saved(struct frame_state *state, unsigned int number);
