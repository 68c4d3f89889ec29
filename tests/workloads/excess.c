/*
 * excess SCENARIO COUNT: has so many of something at once, and then prints the count.
 *
 *   threads  threads in all, of which one computes for a second after a line of input
 *   spans    spans that are open, after a line of input
 *   calls    nested calls
 *   blocks   blocks of the heap
 *   faults   pages that are read, and so take no memory
 *   stacks   blocks, each from another stack of STACK_DEPTH frames
 */
#include "burn.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define BLOCK_SIZE 8
#define STACK_DEPTH 900

static void *volatile kept;
static volatile long sink;

static void *sleep_for_good(void *unused)
{
	pause();
	return unused;
}

KEPT static void compute(void)
{
	FOR_CPU_MS(1000)
	spin(100);
}

static void threads(long count)
{
	pthread_attr_t small;
	pthread_t thread;

	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 16);
	while (--count)
		if (pthread_create(&thread, &small, sleep_for_good, NULL))
			exit(1);
	wait_for_go();
	compute();
}

KEPT static void begin(long key)
{
	sink += key;
}

KEPT static void finish(long key)
{
	sink -= key;
}

static void spans(long count)
{
	wait_for_go();
	for (long key = 0; key < count; key++)
		begin(key);
	for (long key = 0; key < count; key++)
		finish(key);
}

KEPT static void nest(long left)
{
	if (left > 1)
		nest(left - 1);
	sink++;
}

KEPT static void keep_block(void)
{
	kept = malloc(BLOCK_SIZE);
}

/* The bits of `way` choose between two calls, and so between two return addresses. */
KEPT static void descend(int depth, long way)
{
	if (!depth) {
		keep_block();
		sink++;
	} else if (way & 1) {
		descend(depth - 1, way >> 1);
		sink += 2;
	} else {
		descend(depth - 1, way >> 1);
		sink ^= 3;
	}
}

KEPT static void read_pages(long count)
{
	size_t size = count * getpagesize();
	char *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (pages == MAP_FAILED || madvise(pages, size, MADV_NOHUGEPAGE))
		exit(1);
	for (size_t at = 0; at < size; at += getpagesize())
		sink += pages[at];
}

int main(int argc, char **argv)
{
	long count = argc == 3 ? atol(argv[2]) : 0;

	if (count < 1)
		return 2;
	if (!strcmp(argv[1], "threads"))
		threads(count);
	else if (!strcmp(argv[1], "spans"))
		spans(count);
	else if (!strcmp(argv[1], "calls"))
		nest(count);
	else if (!strcmp(argv[1], "faults"))
		read_pages(count);
	else
		for (long i = 0; i < count; i++)
			descend(strcmp(argv[1], "stacks") ? 0 : STACK_DEPTH, i);
	printf("%ld\n", count);
	return 0;
}
