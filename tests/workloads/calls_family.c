/* Forks, and then execs, from within traced calls. */
#include "calls.h"

#include <sys/wait.h>

TRACED void family_work(void)
{
	nap(1);
}

TRACED pid_t family_fork(void)
{
	pid_t child = fork();

	STAY();
	return child;
}

TRACED void family_exec(char *self)
{
	execl(self, self, "again", NULL);
	abort();
}

int main(int argc, char **argv)
{
	int status;

	family_work();
	if (argc > 1) {
		puts("again");
		return 0;
	}
	if (family_fork() == 0) {
		await_test("child");
		for (int i = 0; i < 5; i++)
			family_work();
		return 3;
	}
	wait(&status);
	printf("child ended with %d\n", WEXITSTATUS(status));
	fflush(stdout);
	family_exec(argv[0]);
}
