/* Uses a known amount of CPU time, however loaded the machine is. */
#pragma once

#include <stdio.h>
#include <time.h>

/* A function that keeps its name and its frame. The empty asm after a call prevents a tail call. */
#ifdef __clang__
#define KEPT __attribute__((noinline))
#else
#define KEPT __attribute__((noipa))
#endif
#define NO_TAIL_CALL() __asm__ volatile("")

static inline __attribute__((always_inline, unused)) long cpu_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Repeats the statement that follows for about so many milliseconds of this thread's time. */
#define FOR_CPU_MS(ms)                                            \
	for (long end_ = cpu_us() + (ms)*1000L; cpu_us() < end_;) \
		for (int round_ = 0; round_ < 2000; round_++)

static inline __attribute__((always_inline, unused)) void spin(int rounds)
{
	for (int i = 0; i < rounds; i++)
		__asm__ volatile("");
}

/* Says "ready" and waits for a line, so that a test can attach first. */
static inline __attribute__((unused)) void wait_for_go(void)
{
	puts("ready");
	fflush(stdout);
	while (getchar() > '\n')
		;
}
