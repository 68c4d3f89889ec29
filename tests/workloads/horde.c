/*
 * horde COUNT...: for each count, starts that many processes, prints "ready" and waits for a line.
 * They sleep until it ends, and share its memory, so that tens of thousands fit a small machine.
 */
#include "calls.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#define STACK_SIZE 512

static int sleep_for_good(void *unused)
{
	syscall(SYS_prctl, PR_SET_PDEATHSIG, SIGKILL);
	syscall(SYS_pause);
	return unused != NULL;
}

int main(int argc, char **argv)
{
	/* Also binds syscall(), for which a child's stack is too small. */
	syscall(SYS_getpid);
	for (int i = 1; i < argc; i++) {
		for (long left = atol(argv[i]); left > 0; left--) {
			char *stack = malloc(STACK_SIZE);

			if (!stack ||
			    clone(sleep_for_good, stack + STACK_SIZE,
				  CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | SIGCHLD,
				  NULL) < 0)
				return 1;
		}
		await_test("ready");
	}
	return 0;
}
