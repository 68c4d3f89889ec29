/*
 * Works a little, in user space and in the kernel, and rests, until it is killed. It prints "ready"
 * once it runs. On SIGUSR1 it execs its arguments. Under the name "secretive" it is not dumpable.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#ifndef WORK
#define WORK steady_work
#endif

static volatile sig_atomic_t told_to_exec;

static void on_signal(int number)
{
	told_to_exec = number;
}

__attribute__((noinline)) static void WORK(int zeros)
{
	static char buffer[1 << 20];

	for (volatile int i = 0; i < 200000; i++)
		continue;
	for (int i = 0; i < 4 && read(zeros, buffer, sizeof(buffer)) > 0; i++)
		continue;
}

int main(int argc, char **argv)
{
	int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);

	if (strcmp(program_invocation_short_name, "secretive") == 0)
		prctl(PR_SET_DUMPABLE, 0);
	signal(SIGUSR1, on_signal);
	puts("ready");
	fflush(stdout);
	while (!told_to_exec) {
		WORK(zeros);
		usleep(1500);
	}
	return argc > 1 ? execv(argv[1], argv + 1) : 0;
}
