/*
 * Usage: PAUSE_MS=N churn PLUGIN. After each pause it starts a child and a thread, loads and
 * unloads a library, and prints a line of their results, until its standard input ends. Its
 * children in turn only fork, exec and catch an exception in PLUGIN, come from vfork(), or die of
 * a signal.
 * With BUSY it computes during its pauses.
 */
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TERMS 1000000UL
#define ROOTS 100
#define CRASH_EVERY 5

static volatile int relayed;

static void require(int holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "churn: %s went wrong\n", what);
	exit(255);
}

__attribute__((noinline)) void churn_relay(void (*callback)(unsigned long), unsigned long value)
{
	callback(value);
	relayed++;
}

__attribute__((noinline)) static void *churn_sum(void *start)
{
	volatile unsigned long sum = (unsigned long)start;

	STAP_PROBE(churn, summing);
	for (unsigned long i = 1; i <= TERMS; i++)
		sum += i;
	STAP_PROBE2(churn, summed, (unsigned long)start, sum + 0);
	return (void *)sum;
}

__attribute__((noinline)) static unsigned long churn_thread(unsigned long round)
{
	pthread_t thread;
	void *sum = NULL;

	require(!pthread_create(&thread, NULL, churn_sum, (void *)round) &&
			!pthread_join(thread, &sum),
		"a thread");
	return (unsigned long)sum;
}

__attribute__((noinline)) static unsigned long churn_library(unsigned long round)
{
	void *library = dlopen("libm.so.6", RTLD_NOW);
	double (*cube_root)(double) = library ? dlsym(library, "cbrt") : NULL;
	unsigned long sum = 0;

	require(cube_root != NULL, "loading libm");
	for (unsigned long root = round; root < round + ROOTS; root++)
		sum += (unsigned long)(cube_root((double)(root * root * root)) + 0.5);
	dlclose(library);
	return sum;
}

__attribute__((noinline)) static unsigned long churn_plugin(const char *path, unsigned long round)
{
	void *plugin = dlopen(path, RTLD_NOW);
	unsigned long (*triple)(unsigned long) = plugin ? dlsym(plugin, "plugin_triple") : NULL;
	unsigned long result;

	require(triple != NULL, "loading the plugin");
	result = triple(round);
	dlclose(plugin);
	return result;
}

/* Its exit status, or the negative of the signal that ended it. */
__attribute__((noinline)) static int churn_child(char **argv, unsigned long round)
{
	char number[24], *command[] = { argv[0], argv[1], number, NULL };
	pid_t child;
	int status;

	snprintf(number, sizeof(number), "%lu", round);
	if (round % 3 == 2) {
		require(!posix_spawn(&child, argv[0], NULL, NULL, command, environ), "a spawn");
	} else if ((child = fork()) == 0) {
		if (round % 3 == 1)
			execv(argv[0], command);
		else if (round % CRASH_EVERY == 0)
			raise(SIGUSR1);
		_exit((unsigned long)churn_sum((void *)round) % 200);
	}
	require(waitpid(child, &status, 0) == child, "a child");
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

/* False once the input has ended. */
static int take_pause(void)
{
	struct pollfd input = { .events = POLLIN };
	const char *text = getenv("PAUSE_MS");
	long pause_ms = strtol(text ? text : "400", NULL, 10);

#ifdef BUSY
	for (clock_t end = clock() + pause_ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
		churn_sum(NULL);
	return poll(&input, 1, 0) == 0;
#else
	return poll(&input, 1, pause_ms) == 0;
#endif
}

int main(int argc, char **argv)
{
	unsigned long round = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;

	if (argc > 2)
		return (churn_library(round) + churn_plugin(argv[1], round)) % 200;
	do {
		printf("%lu %d %lu %lu\n", round, churn_child(argv, round), churn_thread(round),
		       churn_library(round));
		fflush(stdout);
		round++;
	} while (take_pause());
	return 0;
}
