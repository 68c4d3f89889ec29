/*
 * Takes a number of requests and of rounds. It forks a child for each request in turn, which goes
 * through ten stages of that many rounds, and then prints the seconds that all this took.
 */
#include "calls.h"

#include <sys/wait.h>

static volatile long sink;

#define STAGE(number)                             \
	TRACED void stage_##number(long rounds)   \
	{                                         \
		for (long i = 0; i < rounds; i++) \
			sink += i ^ (number);     \
	}

STAGE(0)
STAGE(1)
STAGE(2)
STAGE(3)
STAGE(4)
STAGE(5)
STAGE(6)
STAGE(7)
STAGE(8)
STAGE(9)

int main(int argc, char **argv)
{
	static void (*const stages[])(long) = { stage_0, stage_1, stage_2, stage_3, stage_4,
						stage_5, stage_6, stage_7, stage_8, stage_9 };
	long long start_ns = now_ns();

	for (long i = argc == 3 ? strtol(argv[1], NULL, 10) : 0; i > 0; i--) {
		if (fork() == 0) {
			for (int stage = 0; stage < 10; stage++)
				stages[stage](strtol(argv[2], NULL, 10));
			_exit(0);
		}
		if (wait(NULL) < 0)
			return 1;
	}
	printf("%.6f\n", (double)(now_ns() - start_ns) / 1e9);
	return 0;
}
