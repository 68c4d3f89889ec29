/*
 * Forks, execs, starts threads and loads and unloads a library, checking every result, until its
 * standard input ends. It exits with 0 only if nothing ever went wrong.
 */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define TERMS 100000UL
#define CHILD_STATUS 42

static void require(int holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "churn: %s went wrong\n", what);
	exit(1);
}

__attribute__((noinline)) static void *churn_sum(void *unused)
{
	volatile unsigned long sum = 0;

	for (unsigned long i = 1; i <= TERMS; i++)
		sum += i;
	require(sum == TERMS * (TERMS + 1) / 2, "a sum");
	return unused;
}

__attribute__((noinline)) static void churn_child(const char *program, int exec)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		churn_sum(NULL);
		if (exec)
			execl(program, program, "child", NULL);
		_exit(exec ? 1 : CHILD_STATUS);
	}
	require(waitpid(child, &status, 0) == child && WIFEXITED(status) &&
			WEXITSTATUS(status) == CHILD_STATUS,
		"a child");
}

__attribute__((noinline)) static void churn_library(void)
{
	void *library = dlopen("libm.so.6", RTLD_NOW);
	double (*cube_root)(double) = library ? dlsym(library, "cbrt") : NULL;

	for (int i = 0; i < 10000; i++)
		require(cube_root && cube_root(8) == 2, "a library");
	dlclose(library);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 1) {
		churn_library();
		return CHILD_STATUS;
	}
	for (int round = 0; poll(&(struct pollfd){ .events = POLLIN }, 1, 20) == 0; round++) {
		churn_child(argv[0], round % 2);
		churn_library();
		require(!pthread_create(&thread, NULL, churn_sum, NULL) &&
				!pthread_join(thread, NULL),
			"a thread");
	}
	return 0;
}
