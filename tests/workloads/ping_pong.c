/* ping_pong ROUNDS: two processes pass a byte back and forth. Prints the seconds that it took. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void play(int from, int to, long rounds)
{
	char ball;

	while (rounds--)
		if (read(from, &ball, 1) != 1 || write(to, &ball, 1) != 1)
			exit(1);
}

int main(int argc, char **argv)
{
	int ping[2], pong[2];
	double start;
	long rounds;

	if (argc != 2 || pipe(ping) || pipe(pong) || write(ping[1], "", 1) != 1)
		return 2;
	rounds = strtol(argv[1], NULL, 10);
	if (fork() == 0) {
		play(ping[0], pong[1], rounds);
		return 0;
	}
	start = now();
	play(pong[0], ping[1], rounds);
	printf("%f\n", now() - start);
	return wait(NULL) < 0;
}
