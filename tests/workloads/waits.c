/*
 * waits SECONDS SCALE_US: the main thread computes, sleeps, waits for a lock and reads a pipe in
 * turn, each for a few times SCALE_US, and prints how many nanoseconds each really took, how many
 * of those were on a CPU, and how many in all on the run queue. The thread "partner" ends its
 * waits.
 */
#include "burn.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

/* Each returns the time of its end, so that reading a slow clock falls within a phase. */
#define PHASE KEPT static long

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int orders[2], answers[2];
static long scale_us, cpu_time;
static volatile unsigned long sink;

static long read_clock(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

static long now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

/* At random, so that nothing keeps step with a timer. */
static long about(long units)
{
	return units * scale_us / 2 + random() % (units * scale_us);
}

static void send_byte(const int *pipe)
{
	if (write(pipe[1], "", 1) != 1)
		exit(1);
}

static void take_byte(const int *pipe)
{
	char byte;

	if (read(pipe[0], &byte, 1) != 1)
		exit(1);
}

static void *partner(void *unused)
{
	for (;;) {
		take_byte(orders);
		pthread_mutex_lock(&lock);
		usleep(about(2));
		send_byte(answers);
		usleep(about(3));
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

static inline __attribute__((always_inline)) long end_phase(void)
{
	long end;

	/* First, since the kernel may well preempt a thread that asks for this. */
	cpu_time = read_clock(CLOCK_THREAD_CPUTIME_ID);
	end = now();
	sink++; /* no tail call */
	return end;
}

PHASE computing(void)
{
	for (long end = now() + about(1) * 1000; now() < end;)
		for (int i = 0; i < 200; i++)
			sink++;
	return end_phase();
}

PHASE sleeping(void)
{
	usleep(about(4));
	return end_phase();
}

PHASE reading(void)
{
	send_byte(orders);
	take_byte(answers);
	return end_phase();
}

PHASE locking(void)
{
	pthread_mutex_lock(&lock);
	pthread_mutex_unlock(&lock);
	return end_phase();
}

static long time_on_run_queue(void)
{
	FILE *file = fopen("/proc/thread-self/schedstat", "r");
	char line[128], *second;

	if (!file || !fgets(line, sizeof(line), file))
		exit(1);
	fclose(file);
	strtol(line, &second, 10);
	return strtol(second, NULL, 10);
}

int main(int argc, char **argv)
{
	long (*const phases[])(void) = { computing, sleeping, reading, locking };
	long spent[4] = { 0 }, ran[4] = { 0 }, queued, last, end;
	pthread_t thread;

	if (argc != 3 || pipe(orders) || pipe(answers))
		return 2;
	scale_us = strtol(argv[2], NULL, 10);
	pthread_create(&thread, NULL, partner, NULL);
	pthread_setname_np(thread, "partner");
	queued = time_on_run_queue();
	last = end_phase();
	end = last + (long)(strtod(argv[1], NULL) * 1e9);
	for (int i = 0; last < end; i = (i + 1) % 4) {
		long before = last, cpu_before = cpu_time;

		last = phases[i]();
		spent[i] += last - before;
		ran[i] += cpu_time - cpu_before;
	}
	printf("{\"computing\": %ld, \"sleeping\": %ld, \"reading\": %ld, \"locking\": %ld, "
	       "\"on_cpu\": [%ld, %ld, %ld, %ld], \"runnable\": %ld}\n",
	       spent[0], spent[1], spent[2], spent[3], ran[0], ran[1], ran[2], ran[3],
	       time_on_run_queue() - queued);
	return 0;
}
