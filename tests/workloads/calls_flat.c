/* A flat profile: 5,000 small functions, each as warm as the others, under a few long ones. */
#include "calls.h"

/* Each loops once, so that it is not skipped as too short. Assembly is quicker to compile. */
__asm__(".macro warm\n"
	".type warm_\\@, @function\n"
	"warm_\\@: push %rbx; mov $1, %ebx; 1: dec %ebx; jnz 1b; pop %rbx; ret\n"
	".size warm_\\@, . - warm_\\@\n"
	".pushsection .text.sweep, \"ax\"; call warm_\\@; .popsection\n"
	".endm\n"
	".pushsection .text.sweep, \"ax\"\n"
	".type sweep, @function; sweep: push %rbx\n"
	".popsection\n"
	".pushsection .text; .rept 5000; warm; .endr; .popsection\n"
	".pushsection .text.sweep, \"ax\"\n"
	"pop %rbx; ret; .size sweep, . - sweep\n"
	".popsection");

/* Calls each of them once. */
void sweep(void);

TRACED void phase(long sweeps)
{
	for (long i = 0; i < sweeps; i++)
		sweep();
	STAY();
}

/* Takes the number of phases and of sweeps in each. With a third argument it waits for the test. */
int main(int argc, char **argv)
{
	if (argc > 3)
		await_test("ready");
	for (long i = 0; i < atol(argv[1]); i++)
		phase(atol(argv[2]));
	return 0;
}
