/* musl_sort MS: the main thread, a second one and a signal handler each sort for that long. */
#include "burn.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

static int milliseconds;

KEPT static int compare(const void *a, const void *b)
{
	spin(20);
	return *(const int *)a - *(const int *)b;
}

KEPT static void sort(void)
{
	unsigned int seed = 1;
	int numbers[20];

	FOR_CPU_MS(milliseconds)
	{
		for (size_t i = 0; i < sizeof(numbers) / sizeof(*numbers); i++)
			numbers[i] = rand_r(&seed) % 1000;
		qsort(numbers, sizeof(numbers) / sizeof(*numbers), sizeof(*numbers), compare);
	}
}

KEPT static void *in_thread(void *argument)
{
	sort();
	return argument;
}

KEPT static void in_handler(int number)
{
	(void)number;
	sort();
	NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
	pthread_t thread;

	milliseconds = argc > 1 ? atoi(argv[1]) : 100;
	sort();
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = in_handler }, NULL);
	raise(SIGUSR1);
	pthread_create(&thread, NULL, in_thread, NULL);
	return pthread_join(thread, NULL);
}
