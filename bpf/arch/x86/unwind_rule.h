/*
 * How to get from one x86-64 frame to its caller's, in 8 bytes. binary/ compiles these rules out of
 * CFI or infers them from the instructions, and the kernel and the workers walk by them. Compiles
 * for BPF and as plain C.
 *
 * The code of a 32-bit ("compat") program has the same rules. Its words have 4 bytes wherever these
 * comments say 8, and its registers go by the numbers that unwind_register() gives them.
 */
#pragma once

#include <linux/types.h>

#define UNWIND_INLINE static inline __attribute__((always_inline, unused))

enum unwind_kind {
	UNWIND_NONE,	 /* by frame pointer, unless `inferred` says that none was seen */
	UNWIND_END,	 /* a thread's first frame */
	UNWIND_SP,	 /* CFA = rsp + offset */
	UNWIND_BP,	 /* CFA = rbp + offset */
	UNWIND_REGISTER, /* CFA = base + distance */
	UNWIND_POPPED,	 /* CFA = rsp + distance, and the return address is in base, as in vfork */
	UNWIND_CLONE,	 /* after clone's system call: a first frame if rax is 0, else as _SP */
	UNWIND_BP_DEREF, /* CFA = *(rbp + offset) and rbp is saved at *rbp: a realigned frame */
	UNWIND_DEREF,	 /* CFA = *(base + displacement) + addend: the old rsp is in memory */
	UNWIND_DEREF_TWICE, /* CFA = **(base + displacement) + addend, as in OCaml's fibers */
	UNWIND_INDEXED,	    /* CFA = *(rsp + 8 * base + displacement) + addend, as in OpenSSL */
	UNWIND_PLT,	    /* CFA = rsp + 8, and 8 more from byte `offset` of each 16 */
	UNWIND_SIGNAL,	    /* the signal trampoline: a ucontext at rsp, or eip at esp + offset */
	UNWIND_COMPLEX,	    /* only unwind_table_step() can follow it */
};

/*
 * The return address is at CFA - 8, and the caller's rsp is the CFA. A slot says where the frame
 * keeps the caller's value of a register: at CFA - 8 * slot, or still in the register if it is 0.
 */
struct unwind_rule {
	union {
		__s32 offset;
		struct {
			__u32 base : 4; /* a register */
			__s32 distance : 28;
		};
		struct {
			__u32 : 4;
			__s32 displacement : 16;
			__u32 addend : 12;
		};
	};
	__u32 kind : 4;
	__u32 inferred : 1; /* not from CFI, so the return address that it yields is checked */
	__u32 from_sp : 1;  /* the slots of rbx and rbp mean rsp + 8 * (slot - 1) instead */
	__u32 bx_slot : 6;
	__u32 bp_slot : 8;
	__u32 high_slots : 12; /* three bits each for r12 to r15; 1 to 6 stand for slots 2 to 7 */
};

/* The rule cannot say where the register's value in the caller is. */
#define UNWIND_BX_LOST 63
#define UNWIND_BP_LOST 255
#define UNWIND_HIGH_LOST 7
#define UNWIND_ALL_HIGH_LOST 07777

/* The general registers in DWARF's order, and the instruction pointer. */
enum {
	UNWIND_REG_AX = 0,
	UNWIND_REG_BX = 3,
	UNWIND_REG_V8_FUNCTION = 5, /* rdi: the function that JavaScript is calling */
	UNWIND_REG_BP = 6,
	UNWIND_REG_SP = 7,
	UNWIND_REG_R12 = 12,
	UNWIND_REG_PC = 16,
	UNWIND_REG_COUNT,
	UNWIND_REG_FP = UNWIND_REG_BP,
	UNWIND_REG_RETURN = UNWIND_REG_PC, /* the column of CFI that holds the return address */
};

#define unwind_word_size(compat) (8 >> (compat))

/*
 * Our number for a register of DWARF's, or UNWIND_REG_COUNT. i386 has another order, and a callee
 * there preserves esi and edi, so those two take the places of r12 and r13.
 */
UNWIND_INLINE __u32 unwind_register(__u64 number, int compat)
{
	if (!compat)
		return number < UNWIND_REG_COUNT ? number : UNWIND_REG_COUNT;
	if (number < 8)
		return 0xdc673120 >> 4 * number & 15;
	return number == 8 ? UNWIND_REG_PC : UNWIND_REG_COUNT;
}

/* What a callee leaves as it was: rbx, rbp and r12 to r15. */
#define UNWIND_CALLEE_SAVED (1u << UNWIND_REG_BX | 1u << UNWIND_REG_BP | 0xfu << UNWIND_REG_R12)
/* The CFA is this far above the stack pointer at a function's first instruction. */
#define UNWIND_CFA_AT_ENTRY 8
/* The pc is this far past a breakpoint when the kernel starts to handle it. */
#define BREAKPOINT_PC_ADVANCE 1

/* What is known of a return address. */
enum unwind_trust {
	UNWIND_TRUSTED,
	UNWIND_UNCHECKED, /* an inferred rule gave it */
	UNWIND_REFUTED,	  /* and the kernel has seen that no call comes before it */
};

struct unwind_registers {
	__u64 value[UNWIND_REG_COUNT];
	__u32 known;	   /* a bit for each */
	__u16 interrupted; /* the pc is the next instruction to run, not a return address */
	__u8 trust;	   /* in the pc */
	__u8 compat;	   /* 1 in a 32-bit program, and else 0 */
};
