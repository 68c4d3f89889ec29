/*
 * halved SHAPE [FUNCTION]: prints the seconds that request() takes, with half of that function's
 * work left out. The work is a time on the CPU, so that the host's speed does not matter.
 */
#include "burn.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ITEMS 40

static const char *halved = "";
static int items[2];

#define WORK(name, ms)                                              \
	KEPT static void name(void)                                 \
	{                                                           \
		FOR_CPU_MS(strcmp(halved, #name) ? (ms) : (ms) / 2) \
		spin(100);                                          \
	}

WORK(parse, 300)
WORK(render, 100)
WORK(long_half, 400)
WORK(short_half, 280)
WORK(produce, 12)
WORK(consume, 8)

static void *run_long_half(void *unused)
{
	long_half();
	return unused;
}

static void *run_short_half(void *unused)
{
	short_half();
	return unused;
}

static void *run_producer(void *unused)
{
	for (int i = 0; i < ITEMS; i++) {
		produce();
		if (write(items[1], "", 1) != 1)
			exit(1);
	}
	close(items[1]);
	return unused;
}

KEPT static void request(const char *shape)
{
	pthread_t first, second;
	char item;

	if (strcmp(shape, "serial") == 0) {
		parse();
	} else if (strcmp(shape, "parallel") == 0) {
		pthread_create(&first, NULL, run_long_half, NULL);
		pthread_create(&second, NULL, run_short_half, NULL);
		pthread_join(first, NULL);
		pthread_join(second, NULL);
	} else {
		pthread_create(&first, NULL, run_producer, NULL);
		while (read(items[0], &item, 1) == 1)
			consume();
		pthread_join(first, NULL);
	}
	render();
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	struct timespec start, end;

	if (argc < 2 || pipe(items))
		return 2;
	halved = argv[2] ? argv[2] : "";
	usleep(500000); /* a recorder that still reads files would take one of two cores */
	clock_gettime(CLOCK_MONOTONIC, &start);
	request(argv[1]);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%f\n",
	       (double)(end.tv_sec - start.tv_sec) + (double)(end.tv_nsec - start.tv_nsec) / 1e9);
	return 0;
}
