#pragma once

#define ARCH_NAME "x86-64"
#define ARCH_ELF_MACHINE EM_X86_64
/* The 32-bit programs that the kernel also runs. They can be sampled, but not probed. */
#define ARCH_ELF_COMPAT_MACHINE EM_386

#define ARCH_RELOC_ABSOLUTE R_X86_64_64
#define ARCH_RELOC_GLOB_DAT R_X86_64_GLOB_DAT
#define ARCH_RELOC_JUMP_SLOT R_X86_64_JUMP_SLOT
#define ARCH_RELOC_RELATIVE R_X86_64_RELATIVE
#define ARCH_RELOC_IRELATIVE R_X86_64_IRELATIVE
#define ARCH_RELOC_TLS_MODULE R_X86_64_DTPMOD64
#define ARCH_RELOC_TLS_OFFSET R_X86_64_TPOFF64
#define ARCH_RELOC_TLS_DESCRIPTOR R_X86_64_TLSDESC

/* The registers of the integer arguments, by DWARF's numbers. C has any others on the stack. */
#define ARCH_C_ARGUMENTS 5, 4, 1, 2, 8, 9
#define ARCH_GO_ARGUMENTS 0, 3, 2, 5, 4, 8, 9, 10, 11
/* Go's results are where its arguments are. */
#define ARCH_C_RESULTS 0, 1
/* At a function's entry, its caller's frame begins so many bytes above the stack pointer. */
#define ARCH_ENTRY_FRAME 8

/* Where glibc and musl keep the address of a thread's vector of TLS blocks. */
#define ARCH_THREAD_VECTOR 8

/* Where the loader looks last, and how ld.so.cache marks this machine's libraries. */
#define ARCH_LIBRARY_FOLDERS \
	"/lib/x86_64-linux-gnu:/usr/lib/x86_64-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib"
#define ARCH_LOADER_CACHE_FLAGS 0x0303

/* Globs of function names: the compiler's thunks, which are jumped to, and libunwind's own. */
#define ARCH_THUNKS "__x86_indirect_thunk* __x86_return_thunk __llvm_retpoline_*"
#define ARCH_LIBUNWIND "_Ux86_64_* _ULx86_64_*"

/* Whole functions whose first instruction a uprobe emulates, and single-steps. */
#define ARCH_EMULATED_FUNCTION "push %rbx; pop %rbx; ret\n"
#define ARCH_STEPPED_FUNCTION "mov %rdi, %rax; ret\n"

/* How PHP's evaluator goes to an instruction's handler: jmp *(%r15), or the same through %rax. */
#define ARCH_PHP_DISPATCHES "\x41\xff\x27", "\x49\x8b\x07\xff\xe0"
#define ARCH_PHP_INSTRUCTION_REGISTER 15
