/*
 * How to get from one x86-64 frame to its caller's, in 8 bytes. binary/ compiles these rules out of
 * .eh_frame, and the kernel and the workers walk by them. Compiles for BPF and as plain C.
 */
#pragma once

#include <linux/types.h>

enum unwind_kind {
	UNWIND_NONE,	 /* nothing is known of this address */
	UNWIND_END,	 /* a thread's first frame */
	UNWIND_SP,	 /* CFA = rsp + offset */
	UNWIND_BP,	 /* CFA = rbp + offset */
	UNWIND_BX,	 /* CFA = rbx + offset, as in the loader's lazy binding */
	UNWIND_BP_DEREF, /* CFA = *(rbp + offset) and rbp is saved at *rbp: a realigned frame */
	UNWIND_PLT,	 /* CFA = rsp + 8, and 8 more from byte `offset` of each 16 */
	UNWIND_SIGNAL,	 /* the signal trampoline: a ucontext is at rsp */
	UNWIND_COMPLEX,	 /* only unwind_table_step() can follow it */
};

/* The return address is at CFA - 8, and the caller's rsp is the CFA. */
struct unwind_rule {
	__s32 offset;
	__u8 kind;
	__u8 bx_slot;  /* rbx is saved at CFA - 8 * slot; 0: it is unchanged */
	__u16 bp_slot; /* likewise rbp */
};

/* The register's value in the caller is not in the frame. */
#define UNWIND_BX_LOST 0xff
#define UNWIND_BP_LOST 0xffff

/* The general registers in DWARF's order, and the instruction pointer. */
enum {
	UNWIND_REG_AX = 0,
	UNWIND_REG_BX = 3,
	UNWIND_REG_BP = 6,
	UNWIND_REG_SP = 7,
	UNWIND_REG_PC = 16,
	UNWIND_REG_COUNT,
	UNWIND_REG_FP = UNWIND_REG_BP,
	UNWIND_REG_RETURN = UNWIND_REG_PC, /* the column of CFI that holds the return address */
};

/* What a callee leaves as it was: rbx, rbp and r12 to r15. */
#define UNWIND_CALLEE_SAVED (1u << UNWIND_REG_BX | 1u << UNWIND_REG_BP | 0xfu << 12)
/* The CFA is this far above the stack pointer at a function's first instruction. */
#define UNWIND_CFA_AT_ENTRY 8
/* The pc is this far past a breakpoint when the kernel starts to handle it. */
#define BREAKPOINT_PC_ADVANCE 1

struct unwind_registers {
	__u64 value[UNWIND_REG_COUNT];
	__u32 known;	   /* a bit for each */
	__u32 interrupted; /* the pc is the next instruction to run, not a return address */
};
