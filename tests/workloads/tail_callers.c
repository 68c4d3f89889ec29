/*
 * With -DLIBRARY, forward(), which ends in a jump. Otherwise as many processes as its argument
 * says. For each line of input, each calls forward() from SITES functions; then it answers "done".
 */
#include "calls.h"

#include <signal.h>
#include <sys/prctl.h>

void forward(void (*to)(void));

#ifdef LIBRARY
TRACED void forward(void (*to)(void))
{
	to();
}
#else
#ifndef SITES
#define SITES 1
#endif
#define TEXT_OF(number) #number
#define REPEAT(number) ".rept " TEXT_OF(number) "\n"

void call_from_every_site(void);
/* clang-format off */
__asm__(".text\n"
	"nothing: ret\n"
	".macro call_a_new_function\n"
	"call site\\@\n"
	".subsection 1; .type site\\@, @function\n"
	"site\\@: push %rbx; lea nothing(%rip), %rdi; call *%rbx; nop; pop %rbx; ret\n"
	".size site\\@, . - site\\@; .subsection 0\n"
	".endm\n"
	".type call_from_every_site, @function\n"
	"call_from_every_site: .cfi_startproc\n"
	"push %rbx; .cfi_def_cfa_offset 16\n"
	"mov forward@GOTPCREL(%rip), %rbx\n"
	REPEAT(SITES) "call_a_new_function\n.endr\n"
	"pop %rbx; .cfi_def_cfa_offset 8\n"
	"ret; .cfi_endproc\n"
	".size call_from_every_site, . - call_from_every_site\n");
/* clang-format on */

/* They form a chain, down which each cue goes, and the last one answers. */
int main(int argc, char **argv)
{
	long left = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
	int cues = STDIN_FILENO, next[2];
	char byte;

	while (--left && pipe(next) == 0 && fork() == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		cues = next[0];
	}
	if (!left)
		puts("ready");
	while (fflush(stdout), read(cues, &byte, 1) == 1) {
		call_from_every_site();
		if (left ? write(next[1], &byte, 1) != 1 : puts("done") < 0)
			return 1;
	}
	return 0;
}
#endif
