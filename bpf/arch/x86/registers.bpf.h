/* The registers of an x86-64 task, its calling conventions, and what uprobes do to both. */
#pragma once

#include "bpf/arch/x86/unwind_rule.h"
#include "vmlinux/core.h"

#define RED_ZONE 128 /* a function may use this much below the stack pointer */
#define USER_CS_64 0x33
#define USER_CS_32 0x23
#define TS_COMPAT 2
#define SYSCALL_RT_SIGRETURN 15
#define COMPAT_SYSCALL_SIGRETURN 119
#define COMPAT_SYSCALL_RT_SIGRETURN 173
#define SYSCALL_EXECVE 59
#define SYSCALL_IOCTL 16
#define COMPAT_SYSCALL_IOCTL 54

/* The tracepoints at the start of a page fault, and the bits of their error code. */
#define FAULT_IN_USER "tp_btf/page_fault_user"
#define FAULT_IN_KERNEL "tp_btf/page_fault_kernel"
#define FAULT_WAS_PRESENT 1
#define FAULT_IS_WRITE 2

typedef __u8 breakpoint_t;
#define BREAKPOINT 0xcc

/* The uretprobe trampoline pushes three registers, makes a system call, pops two and returns. */
#define TRAMPOLINE_SIZE 64
#define TRAMPOLINE_PUSHED 24
#define TRAMPOLINE_LAST_POP 15
#define trampoline_depth(at) \
	((at) < TRAMPOLINE_LAST_POP ? 24 : (at) == TRAMPOLINE_LAST_POP ? 16 : 8)

/* A call is known by the stack pointer at its entry, which points at its return address. */
#define return_slot(sp_after) ((sp_after) - sizeof(__u64))
#define sp_after_return(slot) ((slot) + sizeof(__u64))

#define regs_are_user(regs) ((regs)->cs & 3)
/* A segment of the program's own making may have any base, and code of 16 bits. */
#define regs_can_be_walked(regs) \
	((__u16)(regs)->cs == USER_CS_64 || (__u16)(regs)->cs == USER_CS_32)
#define regs_system_call(regs) ((__s64)(regs)->orig_rax) /* negative outside one */
#define regs_goroutine(regs) ((regs)->r14)
#define task_regs(task) ((const struct pt_regs *)bpf_task_pt_regs(task))

struct desc_struct___x86 {
	__u16 limit0;
};

struct task_struct___x86 {
	struct {
		__u32 status;
	} __attribute__((preserve_access_index)) thread_info;
	struct {
		struct desc_struct___x86 tls_array[3];
		unsigned long fsbase;
	} __attribute__((preserve_access_index)) thread;
} __attribute__((preserve_access_index));

static __always_inline __u64 task_thread_pointer(struct task_struct *task)
{
	struct task_struct___x86 *own = (void *)task;
	__u64 base = BPF_CORE_READ(own, thread.fsbase), segment = 0;

	if (base)
		return base;
	/* A 32-bit thread has it as the base of its first segment descriptor. */
	bpf_core_read(&segment, sizeof(segment), &own->thread.tls_array);
	return (segment >> 16 & 0xffffff) | (segment >> 32 & 0xff000000);
}

/* At a function's entry. 0 if it cannot be read. */
static __always_inline __u64 regs_return_address(const struct pt_regs *regs)
{
	__u64 address = 0;

	bpf_probe_read_user(&address, sizeof(address), (const void *)regs->rsp);
	return address;
}

/* At a function's entry: its eighth argument. 0 if it cannot be read. */
static __always_inline __u64 regs_eighth_argument(const struct pt_regs *regs)
{
	__u64 value = 0;

	bpf_probe_read_user(&value, sizeof(value), (const __u64 *)regs->rsp + 2);
	return value;
}

/* The request of the ioctl that a task is in, or 0. */
static __always_inline __u32 regs_ioctl_request(const volatile struct pt_regs *regs)
{
	__u64 rcx = regs->rcx, rsi = regs->rsi;

	if ((__u16)regs->cs == USER_CS_32)
		return regs->orig_rax == COMPAT_SYSCALL_IOCTL ? rcx : 0;
	return regs->orig_rax == SYSCALL_IOCTL ? rsi : 0;
}

/* Whether a task is in poll, select or epoll_wait, in any of their forms. */
static __always_inline bool regs_are_polling(const struct pt_regs *regs)
{
	__s64 call = regs_system_call(regs);

	if ((__u16)regs->cs == USER_CS_32)
		return call == 142 || call == 168 || call == 256 || call == 308 || call == 309 ||
		       call == 319 || call == 413 || call == 414 || call == 441;
	return call == 7 || call == 23 || call == 232 || call == 270 || call == 271 ||
	       call == 281 || call == 441;
}

/* What a system call can do to wake another thread. */
enum system_call_kind {
	SYSTEM_CALL_OTHER,
	SYSTEM_CALL_FUTEX,    /* futex(), whose second argument is the operation */
	SYSTEM_CALL_SIGNAL,   /* kill() and its like */
	SYSTEM_CALL_TRANSFER, /* it reads or writes the descriptor that is its first argument */
};

static __always_inline enum system_call_kind regs_system_call_kind(const struct pt_regs *regs)
{
	__u64 call = regs_system_call(regs);

	if ((__u16)regs->cs == USER_CS_32) {
		if (call == 240 || call == 422)
			return SYSTEM_CALL_FUTEX;
		if (call == 37 || call == 238 || call == 270)
			return SYSTEM_CALL_SIGNAL;
		return call - 3 <= 1 || call - 145 <= 1 || call - 369 <= 4 ? SYSTEM_CALL_TRANSFER
									   : SYSTEM_CALL_OTHER;
	}
	if (call == 202)
		return SYSTEM_CALL_FUTEX;
	if (call == 62 || call == 129 || call == 200 || call == 234 || call == 424)
		return SYSTEM_CALL_SIGNAL;
	return call <= 1 || call - 19 <= 1 || call - 40 <= 8 || call == 299 || call == 307
		       ? SYSTEM_CALL_TRANSFER
		       : SYSTEM_CALL_OTHER;
}

/* The first two arguments of the system call that a task is in. Both pairs are read first. */
static __always_inline void regs_first_arguments(const volatile struct pt_regs *regs, __u64 *to)
{
	__u64 rbx = regs->rbx, rcx = regs->rcx, rdi = regs->rdi, rsi = regs->rsi;
	bool is_compat = (__u16)regs->cs == USER_CS_32;

	to[0] = is_compat ? (__u32)rbx : rdi;
	to[1] = is_compat ? (__u32)rcx : rsi;
}

/* The first six. All are read first: the verifier allows no choice of pointers into a context. */
static __always_inline void regs_arguments(const volatile struct pt_regs *regs, bool go, __u64 *to)
{
	__u64 rax = regs->rax, rbx = regs->rbx, rcx = regs->rcx, rdx = regs->rdx;
	__u64 rdi = regs->rdi, rsi = regs->rsi, r8 = regs->r8, r9 = regs->r9;

	if (go)
		to[0] = rax, to[1] = rbx, to[2] = rcx, to[3] = rdi, to[4] = rsi, to[5] = r8;
	else
		to[0] = rdi, to[1] = rsi, to[2] = rdx, to[3] = rcx, to[4] = r8, to[5] = r9;
}

/* Whether its system call goes by the numbers of i386, as even 64-bit code can ask for. */
static __always_inline bool task_in_compat_call(struct task_struct *task)
{
	return ((struct task_struct___x86 *)task)->thread_info.status & TS_COMPAT;
}

static __always_inline void regs_system_call_arguments(const struct pt_regs *regs, bool is_compat,
						       __u64 *to)
{
	if (is_compat) {
		to[0] = (__u32)regs->rbx, to[1] = (__u32)regs->rcx, to[2] = (__u32)regs->rdx;
		to[3] = (__u32)regs->rsi, to[4] = (__u32)regs->rdi, to[5] = (__u32)regs->rbp;
	} else {
		to[0] = regs->rdi, to[1] = regs->rsi, to[2] = regs->rdx;
		to[3] = regs->r10, to[4] = regs->r8, to[5] = regs->r9;
	}
}

/* The first twelve in the order of DWARF, which have all that any language returns. */
static __always_inline void regs_results(const struct pt_regs *from, __u64 *value)
{
	value[0] = from->rax, value[1] = from->rdx, value[2] = from->rcx, value[3] = from->rbx;
	value[4] = from->rsi, value[5] = from->rdi, value[6] = from->rbp, value[7] = from->rsp;
	value[8] = from->r8, value[9] = from->r9, value[10] = from->r10, value[11] = from->r11;
}

/* Fills in UNWIND_REG_COUNT of them, in the order of DWARF. */
static __always_inline void regs_by_number(const struct pt_regs *from, __u64 *value)
{
	regs_results(from, value);
	value[12] = from->r12, value[13] = from->r13, value[14] = from->r14, value[15] = from->r15;
	value[UNWIND_REG_PC] = from->rip;
}

static __always_inline void regs_for_unwinding(struct unwind_registers *to,
					       const struct pt_regs *from)
{
	__u64 *value = to->value;

	regs_by_number(from, value);
	to->known = (1 << UNWIND_REG_COUNT) - 1;
	to->interrupted = 1;
	to->trust = UNWIND_TRUSTED;
	to->compat = (__u16)from->cs == USER_CS_32;
	if (to->compat)
		value[UNWIND_REG_R12] = from->rsi, value[UNWIND_REG_R12 + 1] = from->rdi;
	/* That system call is the signal trampoline's last instruction: stay within it. */
	if (to->compat ? from->orig_rax == COMPAT_SYSCALL_SIGRETURN ||
				 from->orig_rax == COMPAT_SYSCALL_RT_SIGRETURN
		       : from->orig_rax == SYSCALL_RT_SIGRETURN)
		value[UNWIND_REG_PC] -= 2;
}

/* Whether a conditional jump is taken. `condition` is the low four bits of its opcode. */
static __always_inline bool regs_meet_condition(const struct pt_regs *regs, __u32 condition)
{
	__u64 flags = regs->eflags;
	__u32 carry = flags & 1, parity = flags >> 2 & 1, zero = flags >> 6 & 1;
	__u32 sign = flags >> 7 & 1, overflow = flags >> 11 & 1, less = sign ^ overflow;
	__u32 tests = overflow | carry << 1 | zero << 2 | (carry | zero) << 3 | sign << 4 |
		      parity << 5 | less << 6 | (less | zero) << 7;

	return (tests >> (condition >> 1 & 7) ^ condition) & 1;
}
