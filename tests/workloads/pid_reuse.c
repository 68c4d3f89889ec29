/*
 * With no argument: forks a child that works and exits, prints its pid, and waits.
 * With a pid: works under another name in a child that has that pid.
 */
#include "burn.h"

#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static KEPT void target_work(void)
{
	FOR_CPU_MS(100)
	spin(100);
}

static KEPT void stranger_work(void)
{
	FOR_CPU_MS(200)
	spin(101);
}

int main(int argc, char **argv)
{
	pid_t pid;

	if (argc > 1) {
		struct clone_args arguments = { .exit_signal = SIGCHLD,
						.set_tid = (uintptr_t)&pid,
						.set_tid_size = 1 };

		pid = atoi(argv[1]);
		pid = syscall(SYS_clone3, &arguments, sizeof(arguments));
		if (pid == 0)
			stranger_work();
		return pid < 0 || (pid > 0 && wait(NULL) != pid);
	}
	wait_for_go();
	pid = fork();
	if (pid == 0) {
		target_work();
		return 0;
	}
	wait(NULL);
	printf("%d\n", pid);
	wait_for_go();
	return 0;
}
