/* Prints the nanoseconds that a call of `timed` takes. Give -fcf-protection for its endbr64. */
#include "calls.h"

TRACED void timed(void)
{
	__asm__ volatile("" ::: "rbx");
}

/* Takes the number of calls; with a second argument, waits to be told to begin. */
int main(int argc, char **argv)
{
	long count = argc > 1 ? atol(argv[1]) : 1;
	long long start;

	if (argc > 2)
		await_test("ready");
	start = now_ns();
	for (long i = 0; i < count; i++)
		timed();
	printf("%.1f ns a call\n", (double)(now_ns() - start) / (double)count);
	return 0;
}
