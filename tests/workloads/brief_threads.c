/*
 * Threads that each run for less than a sampling period. Prints the microseconds of CPU time that
 * they spent in brief_work().
 *
 * brief_threads born COUNT: they are made one by one, by a thread that has been busy for a while.
 * brief_threads pooled COUNT: they are there already, and each wakes up once.
 */
#include "burn.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static sem_t job, done;
static long worked_us;

static KEPT void brief_work(long microseconds)
{
	long start = cpu_us();

	while (cpu_us() < start + microseconds)
		spin(5000);
	worked_us += cpu_us() - start;
}

/* A pooled one stays, since the end of a thread would be news to the tracer. */
static void *work_once(void *stays)
{
	sem_wait(&job);
	brief_work(2000 + random() % 4000);
	sem_post(&done);
	if (stays)
		pause();
	return NULL;
}

static void start_thread(void *stays)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, work_once, stays))
		exit(1);
	pthread_detach(thread);
}

int main(int argc, char **argv)
{
	int count, pooled;

	if (argc != 3)
		return 2;
	pooled = strcmp(argv[1], "pooled") == 0;
	count = (int)strtol(argv[2], NULL, 10);
	sem_init(&job, 0, 0);
	sem_init(&done, 0, 0);
	for (int i = 0; pooled && i < count; i++)
		start_thread(&job);
	wait_for_go();
	FOR_CPU_MS(pooled ? 0 : 800)
	spin(1000);
	for (int i = 0; i < count; i++) {
		if (!pooled)
			start_thread(NULL);
		sem_post(&job);
		sem_wait(&done);
		/* Few switches a second, or the timers would move to the CPUs for that reason. */
		usleep(pooled ? 15000 : 0);
	}
	printf("%ld\n", worked_us);
	return 0;
}
