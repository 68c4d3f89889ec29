/* Recognising x86-64 instructions without a decoder. Compiles for BPF and as plain C. */
#pragma once

#include "bpf/arch/x86/unwind_rule.h"

/*
 * The length of the call instruction that starts with these bytes, the first of which is the least
 * significant, or 0 if they start none. Prefixes do not count: they change no call's end.
 */
UNWIND_INLINE __u32 unwind_call_length(__u64 code)
{
	__u32 mod = code >> 14 & 3, rm = code >> 8 & 7, has_sib = rm == 4;
	__u32 base = has_sib ? code >> 16 & 7 : rm;

	if ((code & 0xff) == 0xe8)
		return 5;
	/* The opcode ff is a call if the middle field of its ModRM byte is 2. */
	if ((code & 0x38ff) != 0x10ff)
		return 0;
	if (mod == 3)
		return 2;
	return 2 + has_sib + (mod == 1 ? 1 : mod == 2 || base == 5 ? 4 : 0);
}

/* Whether a call instruction can end where these 8 bytes do. */
UNWIND_INLINE int unwind_ends_with_call(__u64 code)
{
	for (__u32 length = 2; length < sizeof(code); length++)
		if (unwind_call_length(code >> (64 - 8 * length)) == length)
			return 1;
	return 0;
}

/* Whether any of the 8 bytes is int3, which a probe or a debugger may have put over another. */
UNWIND_INLINE int unwind_has_breakpoint(__u64 code)
{
	__u64 zeroed = code ^ 0xccccccccccccccccULL;

	return ((zeroed - 0x0101010101010101ULL) & ~zeroed & 0x8080808080808080ULL) != 0;
}

/*
 * Generated code has no file to infer rules from, and is walked by frame pointer. That skips the
 * caller where the code has no frame: in a trampoline, which loads a few registers and jumps, and
 * at the very start and end of a function. These places are known by their next few instructions.
 */
#define UNWIND_STUB_MAX_INSTRUCTIONS 5

/* The bytes around the start of an instruction. */
struct unwind_code {
	__u8 before[16];
	__u64 at;
};

/* The length of an instruction that only sets a register, other than rsp and rbp; or 0. */
UNWIND_INLINE __u32 unwind_stub_skip(__u64 code)
{
	__u32 rex = (code & 0xf0) == 0x40 ? code & 0xff : 0, rest = rex ? code >> 8 : code;
	__u32 opcode = rest & 0xff, reg = rest >> 11 & 7, rm = rest >> 8 & 7;

	if ((__u32)code == 0xfa1e0ff3) /* endbr64 */
		return 4;
	if ((opcode & 0xf8) == 0xb8 && (rex & 1 || (opcode & 6) != 4)) /* mov $constant */
		return rex & 8 ? 10 : rex ? 6 : 5;
	if (!(rex & 8) || (!(rex & 4) && (reg & 6) == 4))
		return 0;
	if ((opcode == 0x8d || opcode == 0x8b) && (rest & 0xc700) == 0x0500) /* lea, mov (%rip) */
		return 7;
	return (rest & 0xc0fd) == 0xc089 && (rex & 1 || (rm & 6) != 4) ? 3 : 0; /* mov %reg */
}

/* The rule at an instruction which shows that no frame is up, or UNWIND_NONE. */
UNWIND_INLINE struct unwind_rule unwind_stub_at(const struct unwind_code *around)
{
	struct unwind_rule rule = { .kind = UNWIND_SP, .offset = UNWIND_CFA_AT_ENTRY };
	__u64 code = around->at, jump = (code & 0xff) == 0x41 ? code >> 8 : code;

	/* ret; jmp *(%rip); push %rbp and mov %rsp,%rbp */
	if ((code & 0xff) == 0xc3 || (code & 0xffff) == 0x25ff || (__u32)code == 0xe5894855)
		return rule;
	/* A jump to a register just after a movabs, which is not how a switch does it. */
	if ((jump & 0xf8ff) == 0xe0ff && (around->before[6] & 0xfe) == 0x48 &&
	    (around->before[7] & 0xf8) == 0xb8)
		return rule;
	rule.offset += 8;
	if ((code & 0xffffff) == 0xe58948 && around->before[15] == 0x55)
		return rule;
	return (struct unwind_rule){ .kind = UNWIND_NONE };
}

/* The same in 32-bit code, where it also serves the thunks and PLTs of files. */
UNWIND_INLINE struct unwind_rule unwind_compat_stub_at(const struct unwind_code *around)
{
	__u32 code = around->at;

	/* ret; jmp *address; jmp *offset(%ebx); mov (%esp),%reg and ret; push %ebp and mov
	 * %esp,%ebp */
	if ((code & 0xff) == 0xc3 || (code & 0xffff) == 0x25ff || (code & 0xffff) == 0xa3ff ||
	    (code & 0xffffc7ff) == 0xc324048b || (code & 0xffffff) == 0xe58955)
		return (struct unwind_rule){ .kind = UNWIND_SP, .offset = 4 };
	if ((code & 0xffff) == 0xe589 && around->before[15] == 0x55)
		return (struct unwind_rule){ .kind = UNWIND_SP, .offset = 8 };
	return (struct unwind_rule){ .kind = UNWIND_NONE };
}

/* By how much these 8 bytes of code start by raising rsp, if that is by an add with 32 bits. */
UNWIND_INLINE __u32 unwind_stack_released(__u64 code)
{
	return (code & 0xffffff) == 0xc48148 ? code >> 24 : 0;
}
