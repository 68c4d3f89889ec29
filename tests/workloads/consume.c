/*
 * Prints "ready". After a line of input, a thread touches 64 MiB, sleeps 100 times, computes and
 * exits, and the program prints what the kernel has counted for it. It ends with its input.
 */
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define SIZE (64 << 20)

static long cpu_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
	return time.tv_sec * 1000000000L + time.tv_nsec;
}

static void *consume(void *unused)
{
	char *memory = mmap(NULL, SIZE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(memory, SIZE, MADV_NOHUGEPAGE);
	for (long at = 0; at < SIZE; at += 4096)
		memory[at] = 1;
	for (int i = 0; i < 100; i++)
		usleep(100);
	while (cpu_time() < 200000000)
		continue;
	return unused;
}

int main(void)
{
	struct rusage usage;
	pthread_t thread;

	puts("ready");
	fflush(stdout);
	getchar();
	pthread_create(&thread, NULL, consume, NULL);
	pthread_join(thread, NULL);
	getrusage(RUSAGE_SELF, &usage);
	printf("{\"cpu time\": %ld, \"minor faults\": %ld, \"major faults\": %ld, "
	       "\"voluntary switches\": %ld, \"involuntary switches\": %ld}\n",
	       cpu_time(), usage.ru_minflt, usage.ru_majflt, usage.ru_nvcsw, usage.ru_nivcsw);
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}
