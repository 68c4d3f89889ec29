/*
 * Makes as many children as its argument says, one after another. Each calls handle() as the first
 * thing that it does, and ends. -DBY_NAME says how they are made, so that nothing else is imported.
 * With the argument "child" it is such a child itself.
 */
#include "calls.h"

#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static volatile int sink;

TRACED int handle(void *unused)
{
	sink += !unused;
	return 0;
}

static pid_t make_child(__attribute__((unused)) char *self)
{
	pid_t child = -1;

#if defined(BY_FORK)
	if (!(child = fork()))
		_exit(handle(NULL));
#elif defined(BY_DOUBLE_FORK)
	if (!(child = fork()))
		_exit(fork() ? wait(NULL) < 0 : handle(NULL));
#elif defined(BY_VFORK)
	if (!(child = vfork()))	     /* NOLINT: the point is to call something in its child */
		_exit(handle(NULL)); /* NOLINT */
#elif defined(BY_CLONE)
	static char stack[1 << 16] __attribute__((aligned(16)));

	child = clone(handle, stack + sizeof(stack), CLONE_VM | SIGCHLD, NULL);
#elif defined(BY_SYSCALL)
	if (!(child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)))
		_exit(handle(NULL));
#elif defined(BY_SPAWN)
	posix_spawn(&child, self, NULL, NULL, (char *[]){ self, "child", NULL }, environ);
#endif
	return child;
}

int main(int argc, char **argv)
{
	if (argc < 2 || is(argv[1], "child"))
		return handle(NULL);
	for (long i = strtol(argv[1], NULL, 10); i > 0; i--) {
		int status;

		if (waitpid(make_child(argv[0]), &status, 0) < 0 || status)
			return 1;
	}
	return 0;
}
