/* What the workloads of trace mode share. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* A function that stays whole and under its own name. */
#ifdef __clang__
#define TRACED __attribute__((noinline, used))
#else
#define TRACED __attribute__((noipa))
#endif

/* After a call, keeps it from becoming a tail call. */
#define STAY() __asm__ volatile("" ::: "memory")

static inline void nap(long milliseconds)
{
	struct timespec time = { milliseconds / 1000, milliseconds % 1000 * 1000000 };

	while (nanosleep(&time, &time) != 0)
		;
}

static inline long long now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

/* Says where the program is, and waits for the test to send a line. */
static inline void await_test(const char *where)
{
	char byte;

	puts(where);
	fflush(stdout);
	while (read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n')
		;
}

static inline int is(const char *word, const char *wanted)
{
	return strcmp(word, wanted) == 0;
}
