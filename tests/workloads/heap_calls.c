/* Calls each of the allocator's functions a known number of times, from a function of its own. */
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define PASSED 50

static void *volatile sink;
static volatile size_t too_much = SIZE_MAX / 2;
static void *passed[PASSED], *inherited;

KEEP static void scratch(int i)
{
	free(sink = memset(malloc(8192 + i), 1, 8192));
	sink = NULL;
}

KEEP static void remember(void)
{
	sink = memset(malloc(4096), 2, 4096);
}

KEEP static void zeroed(void)
{
	sink = calloc(10, 33);
}

KEEP static void grown(void)
{
	void *block = NULL;

	for (size_t size = 16; size <= 1 << 20; size *= 2)
		sink = block = realloc(block, size);
}

KEEP static void aligned(void)
{
	void *block;

	sink = aligned_alloc(64, 640);
	free(sink = memalign(256, 100));
	if (posix_memalign(&block, 128, 1000) == 0)
		sink = block;
}

KEEP static void *survivor(void)
{
	return sink = malloc(777);
}

KEEP static void refused(void)
{
	sink = malloc(too_much);
	sink = realloc(survivor(), too_much);
}

KEEP static void *producer(void *unused)
{
	for (int i = 0; i < PASSED; i++)
		passed[i] = malloc(200);
	return unused;
}

KEEP static void before_fork(void)
{
	inherited = malloc(5000);
}

KEEP static void in_child(void)
{
	free(inherited);
	sink = malloc(5000);
	sink = malloc(123);
}

int main(int count, char **words)
{
	pthread_t thread;

	for (int i = 0; i < 200; i++) {
		scratch(i);
		if (i % 10 == 0)
			remember();
	}
	zeroed();
	grown();
	aligned();
	pthread_create(&thread, NULL, producer, NULL);
	pthread_join(thread, NULL);
	for (int i = 5; i < PASSED; i++)
		free(passed[i]);
	/* A peer counts calls that fail, and has one file for each process. */
	if (count == 1 || strcmp(words[1], "all") != 0)
		return 0;
	refused();
	before_fork();
	if (fork() == 0) {
		in_child();
		_exit(0);
	}
	return wait(NULL) < 0;
}
