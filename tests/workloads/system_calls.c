/* Makes system calls that tests/e2e/test_system_calls.py knows, or `flat COUNT WORK_NS` many. */
#include "calls.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

TRACED static void save(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT, 0600);

	if (write(fd, "saved text", 5) != 5)
		abort();
	close(fd);
	STAY();
}

static void on_signal(int number)
{
}

static void files(void)
{
	char buffer[16];
	int fd;

	save("first");
	if (rename("first", "second") != 0)
		abort();
	fd = open("second", O_RDONLY);
	if (read(fd, buffer, sizeof(buffer)) != 5)
		abort();
	for (int i = 0; i < 300; i++)
		mkdir(i % 3 ? "absent/folder" : "second", 0700);
	nap(50);
	close(fd);
}

/* The handler returns to a call that has failed, whose result is not its own. */
static void interrupted(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	signal(SIGUSR1, on_signal);
	sigprocmask(SIG_BLOCK, &set, NULL);
	raise(SIGUSR1);
	sigemptyset(&set);
	sigsuspend(&set);
}

/* The work between the calls goes by the clock, so that it does not vary with the host. */
static void flat(long count, long work_ns)
{
	long long start = now_ns();

	for (long i = 0; i < count; i++) {
		syscall(SYS_getppid);
		for (long long until = now_ns() + work_ns; now_ns() < until;)
			STAY();
	}
	printf("%lld ns in all\n", now_ns() - start);
}

int main(int argc, char **argv)
{
	if (argc == 4 && is(argv[1], "flat")) {
		flat(strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
	} else if (argc == 2 && is(argv[1], "blocked")) {
		await_test("ready");
		puts("opening");
		fflush(stdout);
		return open("fifo", O_RDONLY) < 0;
	} else if (argc == 2 && is(argv[1], "exec")) {
		if (fork() == 0)
			execl("/bin/true", "true", NULL);
		wait(NULL);
	} else {
		files();
		interrupted();
	}
	return 0;
}
