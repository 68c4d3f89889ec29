/* HotSpot's frames and generated code on x86-64. Compiles for BPF and as plain C. */
#pragma once

#include "bpf/arch/x86/unwind_code.h"

/* The two words that end every frame. In a frame that has a frame pointer, it points at them. */
struct hotspot_link {
	__u64 fp, pc;
};

struct hotspot_interpreter_frame {
	__u64 monitors, bytecode, locals, cache, profile, mirror, method, last_sp, caller_sp;
	struct hotspot_link link;
};

/* A frame of the call stub has its JavaCallWrapper this far below its frame pointer. */
#define HOTSPOT_ENTRY_WRAPPER 48
#define HOTSPOT_CALL_STUB_REACH 512 /* all of that stub is this near to its return address */

/* The stub of a method's entry barrier pushes this between its return address and rbp. */
#define HOTSPOT_BARRIER_COOKIE (~0ULL)

/* The interpreter's registers while it runs a method, enters one, and leaves one. */
#define HOTSPOT_REG_BYTECODE 13
#define HOTSPOT_REG_ENTRY_CALLER_SP 13
#define HOTSPOT_REG_ENTRY_RETURN UNWIND_REG_AX
#define HOTSPOT_REG_EXIT_CALLER_SP UNWIND_REG_BX
#define HOTSPOT_REG_EXIT_RETURN 13

/* Where glibc has the value of a thread's first pthread key, and the distance to the next. */
#define HOTSPOT_FIRST_KEY 0x318
#define HOTSPOT_KEY_STRIDE 16

#define HOTSPOT_CODE_BEFORE 32
#define HOTSPOT_CODE_AFTER 24

/* The bytes around an interrupted pc. */
struct hotspot_code {
	__u8 bytes[HOTSPOT_CODE_BEFORE + HOTSPOT_CODE_AFTER];
};

/* How much of its frame the code has on the stack. */
enum hotspot_extent {
	HOTSPOT_ONLY_RETURN,
	HOTSPOT_ONLY_LINK,
	HOTSPOT_FP_UNSAVED, /* the whole frame, but the caller's rbp is still in its register */
	HOTSPOT_WHOLE_FRAME,
};

/* 1 if the `length` bytes, at most 7, at `at` from the pc are `wanted`. Without a branch. */
UNWIND_INLINE __u64 hotspot_code_is(const struct hotspot_code *code, int at, int length,
				    __u64 wanted)
{
	__u64 word = *(const __u64 *)(code->bytes + HOTSPOT_CODE_BEFORE + at);
	__u64 difference = (word ^ wanted) & ((1ULL << 8 * length) - 1);

	barrier_var(difference);
	difference--;
	barrier_var(difference);
	return difference >> 63;
}

#define hotspot_is_push_fp(code, at) hotspot_code_is(code, at, 1, 0x55)
#define hotspot_is_pop_fp(code, at) hotspot_code_is(code, at, 1, 0x5d)
#define hotspot_is_return(code, at) hotspot_code_is(code, at, 1, 0xc3)
#define hotspot_is_set_fp(code, at) hotspot_code_is(code, at, 3, 0xec8b48)
#define hotspot_is_sub_sp(code, at) \
	(hotspot_code_is(code, at, 3, 0xec8348) | hotspot_code_is(code, at, 3, 0xec8148))

/* `ja` or `jne`, then `ret`: a poll for a safepoint or an exception, after the frame has gone. */
UNWIND_INLINE __u64 hotspot_is_last_branch(const struct hotspot_code *code, int at)
{
	return (hotspot_code_is(code, at, 2, 0x870f) | hotspot_code_is(code, at, 2, 0x850f)) &
	       hotspot_is_return(code, at + 6);
}

/* For compiled code that is past its prologue. */
UNWIND_INLINE enum hotspot_extent hotspot_extent_in_body(const struct hotspot_code *code)
{
	/* The comparison before that branch is with a field of the thread, in r15. */
	__u64 polls = hotspot_code_is(code, 0, 1, 0x49) &
		      (hotspot_is_last_branch(code, 4) | hotspot_is_last_branch(code, 5) |
		       hotspot_is_last_branch(code, 7) | hotspot_is_last_branch(code, 8));
	/* add rsp, N; pop rbp; and then anything, such as a jump that throws. */
	__u64 popped = hotspot_code_is(code, -5, 3, 0xc48348) & hotspot_is_pop_fp(code, -1);

	if (polls | popped | hotspot_is_last_branch(code, 0) | hotspot_is_return(code, 0))
		return HOTSPOT_ONLY_RETURN;
	return hotspot_is_pop_fp(code, 0) ? HOTSPOT_ONLY_LINK : HOTSPOT_WHOLE_FRAME;
}

/*
 * A prologue is `push rbp; [mov rbp, rsp;] sub rsp, N` or `sub rsp, N; mov [rsp + N - 8], rbp`.
 * Checks come before it, and an entry barrier may follow. `offset` is the pc's within the code.
 */
UNWIND_INLINE enum hotspot_extent hotspot_extent_in_prologue(const struct hotspot_code *code,
							     __u64 offset)
{
	__u64 subtracted = 0;

	for (int back = 4; back <= HOTSPOT_CODE_BEFORE; back++)
		subtracted |= hotspot_is_sub_sp(code, -back) & (back - 1 - offset) >> 63;
	if (subtracted)
		return hotspot_code_is(code, 0, 4, 0x246c8948) |
				       hotspot_code_is(code, 0, 4, 0x24ac8948)
			       ? HOTSPOT_FP_UNSAVED
			       : HOTSPOT_WHOLE_FRAME;
	if ((hotspot_is_push_fp(code, -1) &
	     (hotspot_is_sub_sp(code, 0) | hotspot_is_set_fp(code, 0))) |
	    (hotspot_is_push_fp(code, -4) & hotspot_is_set_fp(code, -3)))
		return HOTSPOT_ONLY_LINK;
	return HOTSPOT_ONLY_RETURN;
}

/* For a stub that keeps a frame pointer, which is only its own in a whole frame. */
UNWIND_INLINE enum hotspot_extent hotspot_extent_in_stub(const struct hotspot_code *code)
{
	if (hotspot_is_return(code, 0) | (hotspot_is_push_fp(code, 0) & hotspot_is_set_fp(code, 1)))
		return HOTSPOT_ONLY_RETURN;
	return hotspot_is_push_fp(code, -1) & hotspot_is_set_fp(code, 0) ? HOTSPOT_ONLY_LINK
									 : HOTSPOT_WHOLE_FRAME;
}
