#include "arch/seccomp.h"

#include "base/macros.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#define SYSCALL_URETPROBE 335
#define TO_BE_FILTERED 1

/* The child's exit status. */
enum verdict {
	VERDICT_HARMLESS,
	VERDICT_TRIPS,
	VERDICT_UNKNOWN,
};

/* Outside the trampoline, the kernel answers that system call with SIGILL. */

static void passed_the_filter(int signal UNUSED)
{
	_exit(VERDICT_HARMLESS);
}

static void exists_and_is_filtered(int signal UNUSED)
{
	_exit(VERDICT_TRIPS);
}

static void refused_by_our_sandbox(int signal UNUSED)
{
	_exit(VERDICT_UNKNOWN);
}

static enum verdict try_under_filter(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_URETPROBE, 0, 3),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, TO_BE_FILTERED, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };
	bool sandboxed = prctl(PR_GET_SECCOMP) > 0;
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGSYS, refused_by_our_sandbox);
	if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
		return VERDICT_UNKNOWN;
	signal(SIGILL, passed_the_filter);
	syscall(SYSCALL_URETPROBE, TO_BE_FILTERED);
	signal(SIGILL, exists_and_is_filtered);
	syscall(SYSCALL_URETPROBE, 0);
	return errno == ENOSYS && !sandboxed ? VERDICT_HARMLESS : VERDICT_UNKNOWN;
}

/* The system call did not pass a filter, so the kernel is safe only if it has no such call. */
static bool may_have_the_system_call(void)
{
	struct utsname system;
	unsigned long major;
	char *rest;

	if (uname(&system) < 0)
		return true;
	major = strtoul(system.release, &rest, 10);
	return *rest != '.' || major > 6 || (major == 6 && strtoul(rest + 1, NULL, 10) >= 11);
}

bool return_probes_trip_seccomp(void)
{
	/* With no exit signal, the child is hidden from the program's own handling of children. */
	pid_t child = syscall(SYS_clone, 0, NULL, NULL, NULL, 0);
	int status;

	if (child == 0)
		_exit(try_under_filter());
	if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, __WALL)) < 0 ||
	    !WIFEXITED(status) || WEXITSTATUS(status) == VERDICT_UNKNOWN)
		return may_have_the_system_call();
	return WEXITSTATUS(status) == VERDICT_TRIPS;
}
