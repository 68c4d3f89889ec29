/*
 * Makes about a million short-lived allocations a second, keeps a bounded cache, and leaks one
 *block in 200. All blocks have one size and one content.
 *
 *	heap_leak [fifo] [paced] [one-stack]
 *
 * fifo: the cache drops its oldest entry and not any. paced: it keeps its rate by the clock.
 * one-stack: the leak is a rare path of the cache's own code, and blocks differ in content.
 * It starts at a line of input. At the next it stops, and prints its leaked bytes and allocations.
 */
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SIZE 96
#define CACHED 1000
#define KEEP __attribute__((noinline))

static void *cache[CACHED];
static void *volatile sink;
static uint64_t allocations, leaks, state = 1;
static bool fifo, paced, one_stack;

static uint64_t next_random(void)
{
	state ^= state << 13;
	state ^= state >> 7;
	return state ^= state << 17;
}

static inline __attribute__((always_inline)) void *new_block(void)
{
	uint64_t *block = memset(malloc(SIZE), 7, SIZE);

	if (one_stack)
		block[2] = allocations;
	allocations++;
	return sink = block;
}

KEEP static void scratch(void)
{
	free(new_block());
	sink = NULL;
}

KEEP static void leak(void)
{
	new_block();
	leaks++;
}

KEEP static void cache_put(bool forgets)
{
	static unsigned int turn;
	void **slot = &cache[(fifo ? turn++ : next_random()) % CACHED];

	if (!forgets)
		free(*slot);
	leaks += forgets && *slot;
	*slot = new_block();
}

static uint64_t now_ns(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void work(uint64_t start_ns)
{
	if (paced)
		while (now_ns() < start_ns + allocations * 1000)
			continue;
	for (int i = 0; !paced && i < 400; i++)
		next_random();
}

int main(int count, char **words)
{
	struct pollfd input = { .fd = 0, .events = POLLIN };
	uint64_t start_ns;

	for (int i = 1; i < count; i++) {
		fifo |= !strcmp(words[i], "fifo");
		paced |= !strcmp(words[i], "paced");
		one_stack |= !strcmp(words[i], "one-stack");
	}
	setvbuf(stdin, NULL, _IONBF, 0);
	setvbuf(stdout, NULL, _IONBF, 0);
	puts("ready");
	getchar();
	start_ns = now_ns();
	while (allocations % 10000 || !poll(&input, 1, 0)) {
		if (allocations % 200 == 0 && !one_stack)
			leak();
		else if (allocations % 10 == 0)
			cache_put(allocations % 200 == 0);
		else
			scratch();
		work(start_ns);
	}
	getchar();
	printf("%lu %lu\n", leaks * SIZE, allocations);
	getchar();
	return 0;
}
