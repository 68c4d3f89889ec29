/* Prints the nanoseconds that a call of `timed` takes. Give -fcf-protection for its endbr64. */
#include "calls.h"

TRACED void timed(const char *text)
{
	__asm__ volatile("" ::: "rbx");
#ifdef JUMP_TO_EPILOGUE
	__asm__ volatile("jmp 1f\n1:");
#endif
}

/* Probes run in the thread that meets them, so its CPU time has all of their cost. */
static long long cpu_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* Takes the number of calls; with a second argument, waits to be told to begin. */
int main(int argc, char **argv)
{
	long count = argc > 1 ? atol(argv[1]) : 1;
	char text[] = "select abalance from pgbench_accounts where aid = $1 for update;";
	long long start;

	if (argc > 2)
		await_test("ready");
	start = cpu_ns();
	for (long i = 0; i < count; i++)
		timed(text);
	printf("%.1f ns a call\n", (double)(cpu_ns() - start) / (double)count);
	return 0;
}
