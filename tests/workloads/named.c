/*
 * main -> outer -> inner, which are static, for the given milliseconds of CPU time; then as long
 * again in the vDSO and in the kernel if there is a second argument.
 */
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifdef FAR
#define PLACE __attribute__((section(".far")))
#else
#define PLACE
#endif
#ifndef ROUNDS
#define ROUNDS 100000
#endif

/* mix() does this several times, so that it has most samples wherever the timer tends to land. */
#define STIR(x) ((6364136223846793005 * (x) + 1) ^ (x) >> 29)

static volatile unsigned long sink;

static inline __attribute__((always_inline)) unsigned long mix(unsigned long x)
{
	return STIR(STIR(STIR(STIR(x)))); /* line: mix */
}

PLACE __attribute__((noinline)) static void inner(void)
{
	unsigned long x = sink;

	for (int i = 0; i < ROUNDS; i++)
		x = mix(x); /* line: inner */
	sink = x;
}

/* With -rdynamic, the tempting name for what follows it in a stripped file. */
void neighbour(void);
__attribute__((noinline)) void neighbour(void)
{
	sink++;
}

__attribute__((noinline)) static void outer(void)
{
	inner(); /* line: outer */
	sink++;
}

__attribute__((noinline)) static void in_vdso(void)
{
	struct timespec now;

	for (int i = 0; i < 1000; i++)
		clock_gettime(CLOCK_MONOTONIC, &now);
}

__attribute__((noinline)) static void in_kernel(int zeros)
{
	static char buffer[1 << 20];

	sink += read(zeros, buffer, sizeof(buffer));
}

int main(int argc, char **argv)
{
	long span = atol(argv[1]) * (CLOCKS_PER_SEC / 1000);
	int zeros = open("/dev/zero", O_RDONLY);

	for (clock_t end = clock() + span; clock() < end;)
		outer();
	for (clock_t end = clock() + span; argc > 2 && clock() < end;)
		in_vdso();
	for (clock_t end = clock() + span; argc > 2 && clock() < end;)
		in_kernel(zeros);
	return 0;
}
