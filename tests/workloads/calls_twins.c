/*
 * Calls two functions of equal cost in turn, for as many milliseconds of CPU time as it is told.
 * -DSTEPS=N sets their mean length. It varies, or the rounds could fall into step with a timer.
 */
#include "calls.h"

#ifndef STEPS
#define STEPS 3000
#endif

static volatile unsigned long addend;
static int steps;

static inline __attribute__((always_inline)) unsigned long compute(unsigned long value)
{
	int left = steps;

	do
		value = value * value + addend;
	while (--left);
	return value;
}

TRACED unsigned long probed_twin(unsigned long value)
{
	return compute(value);
}

TRACED unsigned long plain_twin(unsigned long value)
{
	return compute(value);
}

int main(int argc, char **argv)
{
	clock_t end = clock() + atol(argv[argc - 1]) * (CLOCKS_PER_SEC / 1000);
	unsigned long value = 0;
	unsigned int seed = 1;

	while (clock() < end) {
		for (int i = 0; i < 1000; i++) {
			steps = STEPS / 2 + rand_r(&seed) % STEPS;
			value += plain_twin(probed_twin(value));
		}
	}
	return 0;
}
