/*
 * crowd THREADS NAP_US SECONDS: starts threads and prints "ready". They sleep for good if NAP_US
 * is 0. After a line of input they take naps for that many seconds, and the program prints how many
 * naps there were and the nanoseconds that they took in all. It ends with its input.
 */
#include "burn.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_barrier_t start, finish;
static long nap_us, end_ns;
static atomic_long naps, napped_ns;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

KEPT static void napping(void)
{
	long began = now();

	for (; now() < end_ns; naps++)
		usleep(nap_us);
	napped_ns += now() - began;
}

KEPT __attribute__((noreturn)) static void sleeping_for_good(void)
{
	for (;;)
		pause();
}

static void *member(void *unused)
{
	pthread_barrier_wait(&finish);
	if (nap_us) {
		pthread_barrier_wait(&start);
		napping();
		pthread_barrier_wait(&finish);
	}
	sleeping_for_good();
	return unused;
}

int main(int argc, char **argv)
{
	long count = argc == 4 ? strtol(argv[1], NULL, 10) : 0;
	pthread_attr_t small;
	pthread_t thread;

	if (count < 1)
		return 2;
	nap_us = strtol(argv[2], NULL, 10);
	pthread_barrier_init(&start, NULL, count + 1);
	pthread_barrier_init(&finish, NULL, count + 1);
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 1 << 16);
	for (long i = 0; i < count; i++)
		if (pthread_create(&thread, &small, member, NULL))
			return 1;
	pthread_barrier_wait(&finish);
	puts("ready");
	fflush(stdout);
	if (getchar() != EOF && nap_us) {
		end_ns = now() + (long)(strtod(argv[3], NULL) * 1e9);
		pthread_barrier_wait(&start);
		pthread_barrier_wait(&finish);
		printf("%ld %ld\n", naps, napped_ns);
		fflush(stdout);
	}
	while (getchar() != EOF)
		continue;
	return 0;
}
