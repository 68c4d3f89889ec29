/* Walking the current task's user stack into scratch memory. stack.bpf.h is the way to use it. */
#pragma once

#include "bpf/abi/bridges.h"
#include "bpf/arch/registers.bpf.h"
#include "bpf/arch/unwind_code.h"
#include "bpf/arch/unwind_step.h"
#include "bpf/unwind/areas.bpf.h"
#include "bpf/unwind/find.bpf.h"

/* A uprobe's program can be preempted by another's. One that runs in an interrupt needs only 1. */
#ifndef STACK_SCRATCH_SLOTS
#define STACK_SCRATCH_SLOTS 4
#endif

#define STACK_MAX_HEAD 256
#define STACK_CACHED_RULES 960 /* what is left of the 32 KiB that a per-CPU value may have */
#define STACK_WINDOW_STEP 64
#define STACK_WINDOW 2048
#define STACK_RUN 6 /* frames that may follow another in one call */

/* The lowest bit of a tag. It is set once the address has been seen to follow a call. */
#define TAG_CHECKED 1

struct cached_rule {
	__u64 tag;
	struct unwind_rule rule;
};

struct stack_scratch {
	/* The record as it goes to the ring. The event's own part ends where `head` does. */
	__u8 head[STACK_MAX_HEAD];
	struct event_stack stack;
	__u64 addresses[STACK_MAX_KERNEL + STACK_MAX_USER];

	struct stack_rest rest;
	struct stack_return returns[STACK_MAX_RETURNS];

	__u64 busy;
	__u32 slot;
	__u32 tid;
	__u64 task;
	__u64 shipped_ns, hurried_ns; /* see stack_should_hurry() */
	__s64 system_call;	      /* negative if the task is in none */
	__u64 caller_pc, caller_sp;   /* if set, the walk starts at this return address */
	/* If set, the walk stops as STACK_SHIPPED at `own_code`, and at code that has no rule. */
	__u32 stops_at_generated;
	struct code_range own_code;
	__u64 stand_in; /* if set, takes the place of a pc in shared anonymous memory */
	__u32 has_runtime, is_crossing, bridges_crossed;
	struct unwind_cursor cursor;
	__u64 scanned_words[UNWIND_SCAN_WORDS];
	struct unwind_rule scanned;
	/* One read of the target's memory serves all the frames that lie within it. */
	__u64 window_start, window_size;
	__u64 window[STACK_WINDOW / sizeof(__u64)];
	union {
		__u32 stack_pointers[STACK_MAX_USER]; /* the low halves, of the user's frames */
		__u8 page[STACK_PAGE];
		struct stack_far_frame far[STACK_MAX_FAR_FRAMES];
	};
	/* Callers repeat from sample to sample, so most frames need no search. */
	struct cached_rule cache[STACK_CACHED_RULES];
};

/* A program that walks another task defines this first. */
#ifndef stack_read_user
#define stack_read_user(scratch, to, size, from) bpf_probe_read_user(to, size, (const void *)(from))
#endif

UNWIND_INLINE int unwind_read(void *memory, __u64 address, __u64 *value)
{
	struct stack_scratch *scratch = memory;
	__u64 at = address - scratch->window_start;

	if (address % sizeof(*value))
		return stack_read_user(scratch, value, sizeof(*value), address) == 0;
	if (at >= scratch->window_size) {
		/* It stays within the page, and so is readable if the word is. */
		__u64 start = address & -STACK_WINDOW_STEP;
		__u64 size = STACK_PAGE - start % STACK_PAGE;

		barrier_var(size);
		if (size > STACK_WINDOW)
			size = STACK_WINDOW;
		scratch->window_size = 0;
		if (stack_read_user(scratch, scratch->window, size, start) != 0)
			return false;
		scratch->window_start = start;
		scratch->window_size = size;
		at = address - start;
	}
	barrier_var(at);
	*value = scratch->window[at % STACK_WINDOW / sizeof(*value)];
	return true;
}

struct returns_loop {
	struct stack_scratch *scratch;
	struct return_instance *next;
};

static long note_return(__u32 index, struct returns_loop *loop)
{
	struct return_instance *instance = loop->next;
	struct stack_return *entry = &loop->scratch->returns[index % STACK_MAX_RETURNS];

	if (!instance)
		return 1;
	entry->slot = BPF_CORE_READ(instance, stack);
	entry->address = BPF_CORE_READ(instance, orig_ret_vaddr);
	loop->scratch->rest.return_count = index + 1;
	loop->next = BPF_CORE_READ(instance, next);
	return 0;
}

/* The index of the innermost replaced return address with a slot in [low, low + span], or -1. */
__noinline __weak int stack_find_return(const struct stack_scratch *scratch, __u64 low, __u64 span)
{
	for (__u32 i = 0; scratch && i < STACK_MAX_RETURNS && i < scratch->rest.return_count; i++)
		if (scratch->returns[i].slot - low <= span)
			return i;
	return -1;
}

/* Moves registers that are in the kernel's page of probe code to where the program would be. */
static __always_inline void leave_probe_page(struct stack_scratch *scratch,
					     struct uprobe_task *utask)
{
	struct unwind_registers *registers = &scratch->rest.registers;
	__u64 *pc = &registers->value[UNWIND_REG_PC], *sp = &registers->value[UNWIND_REG_SP];
	__u64 stepped = *pc - BPF_CORE_READ(utask, xol_vaddr), at = *pc - scratch->rest.trampoline;
	int found;

	if (BPF_CORE_READ(utask, active_uprobe) && stepped < TRAMPOLINE_SIZE) {
		*pc = BPF_CORE_READ(utask, vaddr) + stepped;
		return;
	}
	if (at >= TRAMPOLINE_SIZE)
		return;
	registers->interrupted = 0;
	found = stack_find_return(scratch, return_slot(*sp), TRAMPOLINE_PUSHED);
	if (found >= 0) {
		*pc = scratch->returns[(__u32)found % STACK_MAX_RETURNS].address;
		*sp = sp_after_return(scratch->returns[(__u32)found % STACK_MAX_RETURNS].slot);
		return;
	}
	/* The kernel has handled the return, and left its address on the stack. */
	*sp += trampoline_depth(at);
	unwind_read(scratch, return_slot(*sp), pc);
}

/* Whether the pc may be just past a breakpoint that the kernel has yet to step back over. */
static __always_inline bool may_be_at_breakpoint(struct stack_scratch *scratch)
{
	__u64 pc = scratch->rest.registers.value[UNWIND_REG_PC];
	breakpoint_t before = 0;

	if (!scratch->stack.kernel_count || scratch->system_call >= 0)
		return false;
	stack_read_user(scratch, &before, sizeof(before), pc - BREAKPOINT_PC_ADVANCE);
	return before == BREAKPOINT;
}

/* Notes what uprobes have done to the task. False if only a worker can tell where it is. */
__noinline __weak int stack_see_through_probes(struct stack_scratch *scratch)
{
	struct returns_loop loop = { .scratch = scratch };
	struct uprobe_task *utask;
	struct task_struct *task;

	if (!scratch)
		return true;
	task = (struct task_struct *)scratch->task;
	utask = BPF_CORE_READ(task, utask);
	scratch->rest.trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
	loop.next = BPF_CORE_READ(utask, return_instances);
	bpf_loop(STACK_MAX_RETURNS, note_return, &loop, 0);
	if (scratch->rest.trampoline)
		leave_probe_page(scratch, utask);
	scratch->rest.at_breakpoint = may_be_at_breakpoint(scratch);
	return !scratch->rest.at_breakpoint;
}

static __always_inline void push_address(struct stack_scratch *scratch, __u64 address)
{
	__u64 index = scratch->stack.kernel_count + scratch->stack.user_count;

	barrier_var(index);
	if (index < STACK_MAX_KERNEL + STACK_MAX_USER) {
		scratch->addresses[index] = address;
		scratch->stack.user_count++;
	}
}

/*
 * Whether the cursor's pc, which an inferred rule gave, follows a call. If not, a worker has the
 * last word, because the code may be out of memory or have a breakpoint in it.
 */
__noinline __weak int stack_check_return(struct stack_scratch *scratch)
{
	__u64 code;

	if (!scratch ||
	    stack_read_user(scratch, &code, sizeof(code), scratch->cursor.pc - sizeof(code)) != 0)
		return false;
	if (unwind_ends_with_call(code))
		return true;
	if (!unwind_has_breakpoint(code))
		scratch->cursor.trust = UNWIND_REFUTED;
	return false;
}

/* Sets the rule of the innermost frame, and returns 0; or the length of an instruction to skip. */
__noinline __weak int stack_match_stub(struct stack_scratch *scratch, __u64 pc)
{
	struct unwind_code code = { 0 };

	if (!scratch)
		return 0;
	/* A stub may be the first thing in its mapping. */
	if (stack_read_user(scratch, &code, sizeof(code), pc - sizeof(code.before)) != 0)
		stack_read_user(scratch, &code.at, sizeof(code.at), pc);
	if (scratch->rest.registers.compat) {
		scratch->rest.stub = unwind_compat_stub_at(&code);
		return 0;
	}
	scratch->rest.stub = unwind_stub_at(&code);
	return scratch->rest.stub.kind == UNWIND_NONE ? unwind_stub_skip(code.at) : 0;
}

/* Sets `rest.stub` if the task is in a stub, and the return address that this gives is credible. */
__noinline __weak int stack_find_stub(struct stack_scratch *scratch)
{
	__u64 pc, sp, compat, code = 0;

	if (!scratch || !scratch->rest.registers.interrupted)
		return 0;
	pc = scratch->rest.registers.value[UNWIND_REG_PC];
	sp = scratch->rest.registers.value[UNWIND_REG_SP];
	for (__u32 i = 0, length = 1; i < UNWIND_STUB_MAX_INSTRUCTIONS && length; i++) {
		length = stack_match_stub(scratch, pc);
		pc += length;
	}
	if (scratch->rest.stub.kind == UNWIND_NONE)
		return 0;
	compat = scratch->rest.registers.compat;
	if (unwind_read_word(scratch, compat,
			     sp + scratch->rest.stub.offset - unwind_word_size(compat), &pc))
		stack_read_user(scratch, &code, sizeof(code), pc - sizeof(code));
	if (!unwind_ends_with_call(code))
		scratch->rest.stub.kind = UNWIND_NONE;
	return 0;
}

/* PHP's JIT saves all registers on the stack to leave a trace, and drops them after the call. */
__noinline __weak int stack_use_stand_in(struct stack_scratch *scratch)
{
	__u64 code = 0;

	if (!scratch)
		return 0;
	stack_read_user(scratch, &code, sizeof(code), scratch->cursor.pc);
	scratch->cursor.sp += unwind_stack_released(code);
	unwind_cursor_move(&scratch->cursor, scratch->stand_in);
	return 0;
}

/* Sets `scanned` to the rule for the cursor's frame, which has none in a table. */
__noinline __weak int stack_scan(struct stack_scratch *scratch)
{
	__u64 fp = 0;

	if (!scratch)
		return 0;
	stack_read_user(scratch, scratch->scanned_words, sizeof(scratch->scanned_words),
			scratch->cursor.sp);
	unwind_fetch(&scratch->cursor, scratch, UNWIND_REG_FP, &fp);
	scratch->scanned = unwind_scan(&scratch->cursor, scratch->scanned_words, fp,
				       scratch->rest.host_start, scratch->rest.host_size);
	return 0;
}

/* A function of its own, like the next, so that the verifier goes through its paths only once. */
__noinline __weak int stack_step(struct stack_scratch *scratch, const struct unwind_rule *rule)
{
	return scratch && rule ? unwind_step(&scratch->cursor, *rule, scratch) : UNWIND_CANNOT_READ;
}

__noinline __weak int stack_store_register(struct stack_scratch *scratch,
					   struct unwind_registers *to, __u32 number)
{
	if (scratch && to)
		unwind_cursor_store_one(&scratch->cursor, scratch, to, number % UNWIND_REG_PC);
	return 0;
}

static __always_inline void stack_store_cursor(struct stack_scratch *scratch,
					       struct unwind_registers *to)
{
	unwind_cursor_store_pc(&scratch->cursor, to);
	for (__u32 number = 0; number < UNWIND_REG_PC; number++)
		stack_store_register(scratch, to, number);
}

static __always_inline __u64 rule_tag(__u64 address, __u64 version)
{
	return (address ^ version * 0x9e3779b97f4a7c15ULL) << 1;
}

static __always_inline struct cached_rule *rule_slot_of(struct stack_scratch *scratch, __u64 tag)
{
	return &scratch->cache[(tag * 0xff51afd7ed558ccdULL >> 48) * STACK_CACHED_RULES >> 16];
}

/*
 * Adds a frame whose rule is a common one and is cached, and whose return address is in the window.
 * Most are such. Where returns are guarded against speculation, this costs less than a call does.
 */
static __always_inline bool stack_walk_plain_frame(struct stack_scratch *scratch, __u64 version)
{
	struct unwind_cursor *cursor = &scratch->cursor;
	__u64 address = cursor->pc - 1, tag = rule_tag(address, version), cfa, at, pc;
	const struct cached_rule *cached = rule_slot_of(scratch, tag);

	if ((cached->tag & ~TAG_CHECKED) != tag || !unwind_is_common(cursor, cached->rule) ||
	    (__u32)cached->rule.offset > STACK_AREA_SIZE || cursor->trust != UNWIND_TRUSTED ||
	    code_range_has(scratch->own_code, address) ||
	    scratch->stack.user_count >= STACK_MAX_USER)
		return false;
	cfa = cursor->sp + cached->rule.offset;
	at = return_slot(cfa) - scratch->window_start;
	if (at >= scratch->window_size || at % sizeof(pc))
		return false;
	barrier_var(at);
	pc = scratch->window[at % STACK_WINDOW / sizeof(pc)];
	if (!pc || pc == scratch->rest.trampoline)
		return false;
	scratch->stack_pointers[scratch->stack.user_count % STACK_MAX_USER] = cursor->sp;
	push_address(scratch, cursor->pc);
	cursor->pc = pc;
	unwind_leave_frame(cursor, cached->rule, cfa, 0);
	return true;
}

/*
 * Adds the cursor's frame and steps to its caller, and then past a few plain ones. True, with
 * stack.end set, if the walk is over.
 */
__noinline __weak int stack_walk_frame(struct stack_scratch *scratch,
				       const struct unwind_space *space)
{
	struct unwind_cursor *cursor;
	const struct unwind_rule *rule;
	struct cached_rule *cached;
	enum unwind_result result;
	__u64 address, tag, sp;

	if (!scratch || !space || scratch->stack.user_count >= STACK_MAX_USER)
		return true;
	cursor = &scratch->cursor;
	address = unwind_address(cursor);
	tag = rule_tag(address, space->version);
	cached = rule_slot_of(scratch, tag);
	if ((cached->tag & ~TAG_CHECKED) != tag) {
		if (!unwind_find(space, address, &cached->rule)) {
			scratch->stack.end = STACK_SHIPPED;
			return true;
		}
		cached->tag = tag;
	}
	if (scratch->stand_in && cached->rule.kind == UNWIND_NONE &&
	    cached->rule.offset == UNWIND_SHARED_MEMORY) {
		stack_use_stand_in(scratch);
		return false;
	}
	if (scratch->stops_at_generated &&
	    (cached->rule.kind == UNWIND_NONE || code_range_has(scratch->own_code, address))) {
		scratch->stack.end = STACK_SHIPPED;
		return true;
	}

	/* The signal trampoline is returned to at its first byte, with no call before it. */
	if (cursor->trust != UNWIND_TRUSTED && !(cached->tag & TAG_CHECKED) &&
	    cached->rule.kind != UNWIND_SIGNAL) {
		if (!stack_check_return(scratch)) {
			scratch->stack.end = STACK_SHIPPED;
			return true;
		}
		cached->tag |= TAG_CHECKED;
	}
	address = cursor->pc;
	if (cursor->interrupted || cached->rule.kind == UNWIND_SIGNAL)
		address |= STACK_INTERRUPTED;
	scratch->stack_pointers[scratch->stack.user_count % STACK_MAX_USER] = cursor->sp;
	rule = &cached->rule;
	if (!scratch->stack.user_count && rule->kind == UNWIND_NONE && cursor->interrupted) {
		stack_find_stub(scratch);
		if (scratch->rest.stub.kind != UNWIND_NONE)
			rule = &scratch->rest.stub;
	}
	if (rule->kind == UNWIND_NONE && !rule->inferred && scratch->rest.host_size) {
		stack_scan(scratch);
		rule = &scratch->scanned;
	}
	sp = cursor->sp;
	if (unwind_is_common(cursor, *rule))
		result = unwind_step_common(cursor, *rule, scratch);
	else if (rule->kind == UNWIND_NONE && !rule->inferred && !cursor->compat)
		result = unwind_step_guessed(cursor, scratch, 0);
	else
		result = (enum unwind_result)stack_step(scratch, rule);
	/* A worker starts over, and keeps track of every register by the full CFI. */
	if (result == UNWIND_NEEDS_REGISTER)
		scratch->stack.user_count = 0;
	if (result >= UNWIND_CANNOT_GUESS) {
		scratch->stack.end = STACK_SHIPPED;
		return true;
	}
	push_address(scratch, address);
	if (result == UNWIND_STEPPED && stack_starts_fiber(&scratch->rest, cursor))
		result = UNWIND_REACHED_END;
	if (result != UNWIND_STEPPED) {
		scratch->stack.end = result == UNWIND_REACHED_END ? STACK_WHOLE : STACK_UNREADABLE;
		return true;
	}
	if (cursor->sp - sp > STACK_AREA_SIZE)
		stack_note_landing(scratch->tid, cursor->sp);
	if (cursor->pc == scratch->rest.trampoline) {
		int found = stack_find_return(scratch, return_slot(cursor->sp), 0);

		if (found >= 0)
			cursor->pc = scratch->returns[(__u32)found % STACK_MAX_RETURNS].address;
	}
	if (scratch->is_crossing || cursor->interrupted)
		return false;
#pragma nounroll
	for (__u32 i = 0; i < STACK_RUN && stack_walk_plain_frame(scratch, space->version); i++)
		continue;
	return false;
}

struct walk_loop {
	struct stack_scratch *scratch;
	const struct unwind_space *space;
};

static long walk_frame(__u32 index, struct walk_loop *loop)
{
	return stack_walk_frame(loop->scratch, loop->space) ? 1 : 0;
}

/*
 * Walks as far as the kernel can; stack_walk_end() must follow. `task` is a pointer that the
 * verifier knows, as from bpf_get_current_task_btf().
 */
static __always_inline void stack_walk(struct stack_scratch *scratch, struct task_struct *task,
				       __u32 pid)
{
	const struct pt_regs *registers = task_regs(task);
	struct walk_loop loop = { .scratch = scratch };

	scratch->stack.pid = pid;
	scratch->stack.end = STACK_WHOLE;
	/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): in libbpf's macro */
	if (task->flags & PF_KTHREAD || !task->mm || BPF_CORE_READ_BITFIELD(task, in_execve))
		return;
	/* The kernel's own workers within a process never enter user space. */
	if (!PT_REGS_IP(registers) && !PT_REGS_SP(registers))
		return;
	if (!regs_can_be_walked(registers)) {
		push_address(scratch, PT_REGS_IP(registers) | STACK_INTERRUPTED);
		scratch->stack.end = STACK_32_BIT;
		return;
	}

	scratch->task = (__u64)task;
	scratch->tid = task->pid;
	scratch->window_size = 0;
	scratch->stack.end = STACK_SHIPPED;
	scratch->rest.trampoline = scratch->rest.return_count = scratch->rest.at_breakpoint = 0;
	scratch->rest.stub = (struct unwind_rule){ .kind = UNWIND_NONE };
	scratch->system_call = regs_system_call(registers);
	regs_for_unwinding(&scratch->rest.registers, registers);
	if (scratch->caller_pc) {
		scratch->rest.registers.value[UNWIND_REG_PC] = scratch->caller_pc;
		scratch->rest.registers.value[UNWIND_REG_SP] = scratch->caller_sp;
		scratch->rest.registers.interrupted = 0;
	}
	if (!task->utask || stack_see_through_probes(scratch))
		loop.space = bpf_map_lookup_elem(&unwind_spaces, &pid);
	unwind_cursor_load(&scratch->cursor, &scratch->rest.registers);
	if (!loop.space)
		return;

	scratch->stack.space = loop.space->version;
	scratch->stack.end = STACK_TOO_DEEP;
	bpf_loop(STACK_MAX_USER, walk_frame, &loop, 0);
}

/* Tells a worker where to go on from. With no frames, it starts from the task's own registers. */
static __always_inline void stack_walk_end(struct stack_scratch *scratch)
{
	if (scratch->stack.end != STACK_SHIPPED || !scratch->stack.user_count)
		return;
	scratch->rest.stub.kind = UNWIND_NONE;
	stack_store_cursor(scratch, &scratch->rest.registers);
}
