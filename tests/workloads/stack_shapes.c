/* stack_shapes SHAPE MS [wait]: spends MS milliseconds under a known chain of callers. */
#include "burn.h"

#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int duration;

static KEPT void leaf(void)
{
	FOR_CPU_MS(duration)
	spin(100);
}

static KEPT int compare(const void *left, const void *right)
{
	spin(50);
	return *(const int *)left - *(const int *)right;
}

static KEPT void b(void)
{
	int numbers[] = { 3, 1, 4, 1, 5, 9, 2, 6 };

	FOR_CPU_MS(duration)
	qsort(numbers, sizeof(numbers) / sizeof(*numbers), sizeof(*numbers), compare);
}

static KEPT void a(void)
{
	b();
	NO_TAIL_CALL();
}

/* Nearly all prologue and epilogue. */
static KEPT void saves_registers(void)
{
#ifdef __i386__
	__asm__ volatile("" ::: "ebx", "esi", "edi");
#else
	__asm__ volatile("" ::: "rbx", "r12", "r13", "r14", "r15");
#endif
}

static KEPT void prologues(void)
{
	FOR_CPU_MS(duration)
	saves_registers();
}

static KEPT void stubs(void)
{
	FOR_CPU_MS(duration)
	pthread_getconcurrency();
}

static KEPT void vdso(void)
{
	struct timespec now;

	FOR_CPU_MS(duration)
	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

static KEPT void system_calls(void)
{
	FOR_CPU_MS(duration)
	syscall(SYS_getppid);
}

static KEPT void handler(int signal)
{
	(void)signal;
	leaf();
	NO_TAIL_CALL();
}

static KEPT void signalled(void)
{
	signal(SIGUSR1, handler);
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

/* On i386, such a handler has another frame and another trampoline. */
static KEPT void informed(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_SIGINFO },
		  NULL);
	raise(SIGUSR1);
	NO_TAIL_CALL();
}

static KEPT void recurse(int depth)
{
	if (depth > 1)
		recurse(depth - 1);
	else
		leaf();
	NO_TAIL_CALL();
}

/* With the frames of libc, main and leaf. */
static KEPT void depth_20(void)
{
	recurse(15);
}

static KEPT void depth_300(void)
{
	recurse(300);
}

static KEPT void depth_5000(void)
{
	recurse(5000);
}

/* An over-aligned local beside alloca makes the compiler address the frame through memory. */
static KEPT void realigned(void)
{
	char aligned[64] __attribute__((aligned(64)));
	char *more = alloca(duration);

	__asm__ volatile("" : : "r"(aligned), "r"(more) : "memory");
	leaf();
	NO_TAIL_CALL();
}

static KEPT void untouched_frame(void)
{
	char untouched[100000];

	__asm__ volatile("" : : "r"(untouched) : "memory");
	leaf();
	NO_TAIL_CALL();
}

/* The plugins take turns at one address. */
static KEPT void plugins(void)
{
	for (int turn = 0; turn < 6; turn++) {
		void *plugin =
			dlopen(getenv(turn % 2 ? "SECOND_PLUGIN" : "FIRST_PLUGIN"), RTLD_NOW);

		if (!plugin)
			abort();
		((void (*)(int))dlsym(plugin, "plugin_run"))(duration / 6);
		dlclose(plugin);
	}
}

static KEPT void three_parts(void)
{
	spin(30000);
}

static KEPT void one_part(void)
{
	spin(30000);
}

static KEPT void *split(void *unused)
{
	for (long end = cpu_us() + duration * 1000L; cpu_us() < end;) {
		for (int i = 0; i < 3; i++) {
			for (long until = cpu_us() + 7300; cpu_us() < until;)
				three_parts();
		}
		for (long until = cpu_us() + 7300; cpu_us() < until;)
			one_part();
	}
	return unused;
}

static KEPT void threads(void)
{
	pthread_t started[3];

	for (int i = 0; i < 3; i++)
		pthread_create(&started[i], NULL, split, NULL);
	for (int i = 0; i < 3; i++)
		pthread_join(started[i], NULL);
}

static KEPT void child(void)
{
	if (fork() == 0) {
		leaf();
		_exit(0);
	}
	wait(NULL);
}

static KEPT void *outlives_main(void *unused)
{
	wait_for_go();
	leaf();
	return unused;
}

static KEPT void headless(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, outlives_main, NULL);
	syscall(SYS_exit, 0);
}

int main(int argc, char **argv)
{
#define SHAPE(name)         \
	{                   \
#name, name \
	}
	static const struct {
		const char *name;
		void (*run)(void);
	} shapes[] = {
		SHAPE(a),	  SHAPE(leaf),	       SHAPE(prologues), SHAPE(stubs),
		SHAPE(vdso),	  SHAPE(system_calls), SHAPE(signalled), SHAPE(depth_20),
		SHAPE(depth_300), SHAPE(depth_5000),   SHAPE(realigned), SHAPE(untouched_frame),
		SHAPE(plugins),	  SHAPE(threads),      SHAPE(child),	 SHAPE(headless),
		SHAPE(informed),
	};

	if (argc < 3)
		return 2;
	duration = atoi(argv[2]);
	if (argc > 3)
		wait_for_go();
	for (size_t i = 0; i < sizeof(shapes) / sizeof(*shapes); i++)
		if (strcmp(shapes[i].name, argv[1]) == 0)
			shapes[i].run();
	return 0;
}
