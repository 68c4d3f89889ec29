/*
 * A server with as many forked workers as its argument says. For each line of its input, every
 * worker calls work() once, and then it answers "done".
 */
#include "calls.h"

#include <signal.h>
#include <sys/prctl.h>

static volatile long sink;

TRACED void work(void)
{
	sink++;
}

static void serve(const int cues[2][2], int answers)
{
	char byte;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* The rounds use the two pipes in turn, so that no worker takes two cues of one round. */
	for (int round = 0; read(cues[round % 2][0], &byte, 1) == 1; round++) {
		work();
		if (write(answers, &byte, 1) != 1)
			break;
	}
	_exit(0);
}

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 1;
	int cues[2][2], answers[2];
	char line[16], byte = 0;

	if (pipe(cues[0]) < 0 || pipe(cues[1]) < 0 || pipe(answers) < 0)
		return 1;
	for (long i = 0; i < count; i++) {
		pid_t child = fork();

		if (child < 0)
			return 1;
		if (!child)
			serve(cues, answers[1]);
	}
	puts("ready");
	for (int round = 0; fflush(stdout), fgets(line, sizeof(line), stdin); round++) {
		for (long i = 0; i < count; i++)
			if (write(cues[round % 2][1], &byte, 1) != 1)
				return 1;
		for (long i = 0; i < count; i++)
			if (read(answers[0], &byte, 1) != 1)
				return 1;
		puts("done");
	}
	return 0;
}
