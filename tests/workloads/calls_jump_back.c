/* A coroutine made of alloca and longjmp: it jumps out of co_step, and later back into it. */
#undef _FORTIFY_SOURCE
#include "calls.h"

#include <alloca.h>
#include <setjmp.h>

static jmp_buf in_main, in_coroutine;

static __attribute__((noinline)) void yield(void)
{
	if (!setjmp(in_coroutine))
		longjmp(in_main, 1);
}

TRACED int co_step(int round)
{
	yield();
	return round + 1;
}

TRACED int co_other(void)
{
	return usleep(10) + 1;
}

static __attribute__((noinline)) void start_coroutine(void)
{
	char *room_for_main = alloca(1 << 18);

	__asm__ volatile("" : : "r"(room_for_main) : "memory");
	for (int round = 0; round < 3; round++)
		printf("%d\n", co_step(round));
	exit(0);
}

int main(void)
{
	if (!setjmp(in_main))
		start_coroutine();
	co_other();
	longjmp(in_coroutine, 1);
}
