/*
 * Does what each line of its input says, and answers with a line:
 *
 *	call N		calls step_N, for N from 0 to 3, and answers 1 if it has a breakpoint
 *	many N		calls each of 2,000 functions once, but every fiftieth N times
 *	compare		calls memcmp 1,000 times
 *	versions	calls realpath's old version twice, and its new one three times
 *	load PATH	loads a library, and answers 1 if its plugin_work has a breakpoint
 *	unload		unloads it
 *	plugin		calls its plugin_work 10 times
 *	fork		goes on in a child, for which the parent waits
 *	thread		goes on in a new thread, and the present one leaves
 */
#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define BREAKPOINT 0xcc

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

static volatile int sink;

#define STEP(number)                          \
	static APART void step_##number(void) \
	{                                     \
		sink += 1##number;            \
	}

#ifdef PADDED /* another build, with everything at other offsets */
APART int padding(int count);
APART int padding(int count)
{
	return printf("%d %d", count, sink) + printf("%d", count * sink);
}
#endif

STEP(0)
STEP(1)
STEP(2)
#ifdef SECOND_SEGMENT
__attribute__((section("far_code")))
#endif
STEP(3)

#ifdef MANY
#define TEN(each, p)                                                                            \
	each(p##0) each(p##1) each(p##2) each(p##3) each(p##4) each(p##5) each(p##6) each(p##7) \
		each(p##8) each(p##9)
#define HUNDRED(each, p) \
	TEN(each, p##0)  \
	TEN(each, p##1)  \
	TEN(each, p##2)  \
	TEN(each, p##3)  \
	TEN(each, p##4)  \
	TEN(each, p##5) TEN(each, p##6) TEN(each, p##7) TEN(each, p##8) TEN(each, p##9)
#define THOUSAND(each, p)   \
	HUNDRED(each, p##0) \
	HUNDRED(each, p##1) \
	HUNDRED(each, p##2) \
	HUNDRED(each, p##3) \
	HUNDRED(each, p##4) \
	HUNDRED(each, p##5) \
	HUNDRED(each, p##6) HUNDRED(each, p##7) HUNDRED(each, p##8) HUNDRED(each, p##9)
#define EACH_OF_MANY(each) THOUSAND(each, 1) THOUSAND(each, 2)
#else
#define EACH_OF_MANY(each)
#endif
#define CALL(number) call_often(step_##number, (number) % 50 ? 1 : answer);

	EACH_OF_MANY(STEP)

		static inline void call_often(void (*step)(void), long times)
{
	while (times--)
		step();
}

#ifdef VERSIONS
char *old_realpath(const char *path, char *resolved);
__asm__(".symver old_realpath, realpath@GLIBC_2.2.5");

static int call_versions(void)
{
	char path[PATH_MAX];

	return old_realpath("/", path) && old_realpath("/", path) && realpath("/", path) &&
	       realpath("/", path) && realpath("/", path);
}
#else
static int call_versions(void)
{
	return 0;
}
#endif

static inline __attribute__((always_inline)) int compare_often(const char *line)
{
	int (*volatile compare)(const void *, const void *, size_t) = memcmp;
	int sum = 0;

	for (int i = 0; i < 1000; i++)
		sum += compare(line, "compare", 7);
	return sum;
}

static void *obey(__attribute__((unused)) void *argument)
{
	static void (*const steps[])(void) = { step_0, step_1, step_2, step_3 };
	static void *library;
	char line[PATH_MAX];
	pthread_t thread;

	for (long answer = getpid();
	     printf("%ld\n", answer), fflush(stdout), fgets(line, sizeof(line), stdin);) {
		line[strcspn(line, "\n")] = '\0';
		if (strncmp(line, "call ", 5) == 0) {
			steps[line[5] & 3]();
			answer = *(const volatile unsigned char *)steps[line[5] & 3] == BREAKPOINT;
		} else if (strncmp(line, "many ", 5) == 0) {
			answer = strtol(line + 5, NULL, 10);
			EACH_OF_MANY(CALL)
		} else if (strcmp(line, "compare") == 0) {
			answer = compare_often(line);
		} else if (strcmp(line, "versions") == 0) {
			answer = call_versions();
		} else if (strncmp(line, "load ", 5) == 0) {
			library = dlopen(line + 5, RTLD_NOW);
			answer = library ? *(const volatile unsigned char *)dlsym(
						   library, "plugin_work") == BREAKPOINT
					 : -1;
		} else if (strcmp(line, "unload") == 0) {
			answer = library ? dlclose(library) : -1;
		} else if (strcmp(line, "plugin") == 0) {
			for (int i = 0; i < 10; i++)
				answer = ((int (*)(void))dlsym(library, "plugin_work"))();
		} else if (strcmp(line, "fork") == 0) {
			if (fork() > 0)
				_exit(wait(NULL) < 0);
			answer = getpid();
		} else if (strcmp(line, "thread") == 0) {
			pthread_create(&thread, NULL, obey, NULL);
			pthread_exit(NULL);
		}
	}
	exit(0);
}

int main(void)
{
	obey(NULL);
}
