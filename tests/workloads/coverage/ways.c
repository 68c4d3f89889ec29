/*
 * Functions in which a block runs, or does not, against what their plain jumps suggest. Each line
 * of input names one and gives its argument, and is answered once that has returned or faulted.
 */
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

__asm__(".macro begin name\n"
	".globl \\name; .type \\name, @function; \\name:\n"
	".endm\n"
	".macro end name\n"
	".size \\name, . - \\name; .fill 256, 1, 0xcc\n"
	".endm\n"
	".text\n"

	"begin way_forks\n"
	"	test %edi, %edi; jne 1f\n"
	"	mov $1, %eax; jmp 2f\n"
	"1:	ret\n"
	"2:	ret\n"
	"end way_forks\n"

	"begin way_faults_before_branch\n"
	"	mov (%rdi), %eax; test %eax, %eax; jne 1f\n"
	"	ret\n"
	"1:	ret\n"
	"end way_faults_before_branch\n"

	"begin way_faults_before_jump\n"
	"	mov (%rdi), %eax; jmp 1f\n"
	"1:	ret\n"
	"end way_faults_before_jump\n"

	"begin way_divides\n"
	"	div %edi; jmp 1f\n"
	"1:	ret\n"
	"end way_divides\n"

	"begin way_overflows_stack\n"
	"	sub $0x40000000, %rsp; mov %edi, (%rsp); jmp 1f\n"
	"1:	add $0x40000000, %rsp; ret\n"
	"end way_overflows_stack\n"

	"begin way_entered_from_afar\n"
	"	test %edi, %edi; jne 1f\n"
	"	ret\n"
	"1:\n"
	".Lafar:	ret\n"
	"end way_entered_from_afar\n"
	"begin enter_from_afar\n"
	"	test %edi, %edi; je .Lafar; ret\n"
	"end enter_from_afar\n"

	"begin way_entered_mid_block\n"
	"	nop\n"
	".Lmid:	test %edi, %edi; jne 1f\n"
	"	ret\n"
	"1:	ret\n"
	"end way_entered_mid_block\n"
	"begin enter_mid_block\n"
	"	jmp .Lmid\n"
	"end enter_mid_block\n"

	"begin enter_from_nearby\n"
	"	jmp 1f\n"
	".size enter_from_nearby, . - enter_from_nearby\n"
	"begin way_entered_from_nearby\n"
	"	test %edi, %edi; jne 1f\n"
	"	ret\n"
	"1:	ret\n"
	"end way_entered_from_nearby\n"

	"begin way_computes_goto\n"
	"	test %edi, %edi; jne .Llabel\n"
	"	mov label(%rip), %rax; jmp *%rax\n"
	".Llabel:	ret\n"
	"end way_computes_goto\n"

	"begin way_switches\n"
	"	cmp $6, %edi; ja .Ldefault\n"
	"	lea cases(%rip), %rdx; movslq (%rdx,%rdi,4), %rax; add %rdx, %rax; jmp *%rax\n"
	".Lcase:	ret\n"
	".Ldefault: ret\n"
	"end way_switches\n"

	"begin way_waits\n"
	"	mov $34, %eax; syscall\n" /* pause */
	"	xor %eax, %eax; je 1f\n"
	"	ret\n"
	"1:	ret\n"
	"end way_waits\n"

	".section .rodata\n"
	"cases:	.long .Lcase - cases; .rept 5; .long way_forks - cases; .endr\n"
	"	.long .Ldefault - cases\n"
	".data\n"
	"label:	.quad .Llabel\n"
	".text\n");

static sigjmp_buf recovery;

static void on_signal(int number)
{
	if (number != SIGUSR1)
		siglongjmp(recovery, 1);
}

int main(void)
{
	static char stack[1 << 16];
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };
	char name[64];
	long argument;

	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGFPE, &action, NULL);
	sigaction(SIGUSR1, &action, NULL);
	setlinebuf(stdout);
	printf("%d\n", getpid());
	while (scanf("%63s %ld", name, &argument) == 2) {
		if (sigsetjmp(recovery, 1)) {
			puts("1");
			continue;
		}
		((void (*)(long))dlsym(RTLD_DEFAULT, name))(argument);
		puts("0");
	}
}
