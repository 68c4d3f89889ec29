/* no_cfi SHAPE MS: runs one kind of code that has no unwind data, called by a function of that
 * name. */
#include "burn.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define FUNCTION(name, body) \
	".type " #name ", @function\n" #name ":\n" body ".size " #name ", . - " #name "\n"

/*
 * count_down has a frame and uses rbp for its counter. keeps_rsp_in_memory realigns its stack as
 * codecs do. jumps_in pushes a return address that follows no call, as a coroutine switch might.
 */
__asm__(".text\n" FUNCTION(count_down, "push %rbp; push %rbx; sub $40, %rsp\n"
				       "mov $2000, %ebp\n"
				       "1: dec %ebp; jnz 1b\n"
				       "add $40, %rsp; pop %rbx; pop %rbp; ret\n")
		FUNCTION(keeps_rsp_in_memory,
			 "push %r12; mov %rsp, %rax; and $-64, %rsp; sub $128, %rsp\n"
			 "mov %rax, 96(%rsp); xor %eax, %eax\n"
			 "call count_down\n"
			 "mov 96(%rsp), %rsp; pop %r12; ret\n")
			FUNCTION(jumps_in,
				 ".cfi_startproc\n"
				 "lea 1f(%rip), %rax; push %rax; .cfi_adjust_cfa_offset 8\n"
				 "jmp count_down\n"
				 ".cfi_adjust_cfa_offset -8; .fill 8, 1, 0x90\n"
				 "1: ret\n"
				 ".cfi_endproc\n"));

/* Its frame has no size that the code tells, and rbp is still that of a caller's. */
__asm__(FUNCTION(defies_inference, "movq %rsp, %xmm0; sub %rdi, %rsp\n"
				   "mov $20000, %eax\n"
				   "1: dec %eax; jnz 1b\n"
				   "movq %xmm0, %rsp; ret\n")
		FUNCTION(keeps_frame_pointer, "push %rbp; mov %rsp, %rbp; mov $64, %edi\n"
					      "call defies_inference; pop %rbp; ret\n"));

void keeps_frame_pointer(void);
void keeps_rsp_in_memory(void);
void jumps_in(void);

KEPT static void assembly(int ms)
{
	FOR_CPU_MS(ms)
	keeps_rsp_in_memory();
}

KEPT static void no_rule(int ms)
{
	FOR_CPU_MS(ms)
	keeps_frame_pointer();
}

KEPT static void false_return(int ms)
{
	FOR_CPU_MS(ms)
	jumps_in();
}

/* Each kind of trampoline leads to the next, and the last to a function with an empty frame. */
KEPT static void trampolines(int ms)
{
	static const unsigned char stubs[] = {
		/* endbr64; lea 0(%rip),%r10; jmp *0(%rip); and the address, at 17 */
		0xf3,
		0x0f,
		0x1e,
		0xfa,
		0x4c,
		0x8d,
		0x15,
		0,
		0,
		0,
		0,
		0xff,
		0x25,
		0,
		0,
		0,
		0,
		0,
		0,
		0,
		0,
		0,
		0,
		0,
		0,
		/* at 25: mov $1,%eax; mov %rdi,%rsi; movabs $address,%r11; jmp *%r11 */
		0xb8,
		1,
		0,
		0,
		0,
		0x48,
		0x89,
		0xfe,
		0x49,
		0xbb,
		0,
		0,
		0,
		0,
		0,
		0,
		0,
		0,
		0x41,
		0xff,
		0xe3,
		/* at 46: push %rbp; mov %rsp,%rbp; pop %rbp; ret */
		0x55,
		0x48,
		0x89,
		0xe5,
		0x5d,
		0xc3,
	};
	char *code = mmap(NULL, sizeof(stubs), PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(code, stubs, sizeof(stubs));
	memcpy(code + 17, &(char *){ code + 25 }, sizeof(char *));
	memcpy(code + 35, &(char *){ code + 46 }, sizeof(char *));
	FOR_CPU_MS(ms)
	((void (*)(void))code)();
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	if (strcmp(argv[1], "assembly") == 0)
		assembly(atoi(argv[2]));
	else if (strcmp(argv[1], "false_return") == 0)
		false_return(atoi(argv[2]));
	else if (strcmp(argv[1], "no_rule") == 0)
		no_rule(atoi(argv[2]));
	else
		trampolines(atoi(argv[2]));
	return 0;
}
