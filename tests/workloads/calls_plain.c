/* Calls of known number and length, in a program that neither throws nor switches stacks. */
#undef _FORTIFY_SOURCE
#define _FORTIFY_SOURCE 2 /* as Debian builds: its longjmp can only leave calls */
#include "calls.h"

#include <pthread.h>
#include <setjmp.h>

static jmp_buf landing;
static long count;

/* Saves a register, which gives it a site that the kernel emulates: a million calls are quick. */
TRACED void hot_empty(void)
{
	__asm__ volatile("" ::: "rbx");
}

TRACED void inner(void)
{
	nap(2);
}

TRACED void middle(void)
{
	inner();
	inner();
	nap(3);
}

TRACED void outer(void)
{
	hot_empty();
	middle();
	inner();
	nap(5);
}

TRACED long recurse(int depth)
{
	long below = depth > 1 ? recurse(depth - 1) : 0;

	nap(1);
	return below + 1;
}

TRACED long plunge(long depth)
{
	long below = depth > 1 ? plunge(depth - 1) : 0;

	STAY();
	return below + 1;
}

/* Recursion that no reading of the code can see. The deepest call waits for the test. */
void descend(int depth);
static void (*volatile descend_pointer)(int) = descend;

TRACED void descend(int depth)
{
	if (depth > 1)
		descend_pointer(depth - 1);
	else
		await_test("deepest");
	nap(1);
}

TRACED long tail_last(long value)
{
	nap(5);
	return value + 1;
}

TRACED long tail_second(long value)
{
	return tail_last(value * 2);
}

TRACED long tail_first(long value)
{
	nap(2);
	return tail_second(value + 3);
}

long pong(long left);

TRACED long ping(long left)
{
	return left ? pong(left - 1) : 0;
}

TRACED long pong(long left)
{
	return left ? ping(left - 1) : 1;
}

TRACED void jump_from(int jump)
{
	if (jump)
		longjmp(landing, 1);
}

TRACED void jump_over(int jump)
{
	jump_from(jump);
	STAY();
}

TRACED void jump_to(int jump)
{
	if (!setjmp(landing))
		jump_over(jump);
	inner();
	STAY();
}

TRACED long mix(long a, long b, long c, long d, long e, long f)
{
	/* The compiler moves arguments out of the way of the call before it has saved anything. */
	if (a > b * f)
		return -1;
	nap(1);
	return a + 10 * b + 100 * c + 1000 * d + 10000 * e + 100000 * f;
}

TRACED void mix_caller(void)
{
	printf("%ld\n", mix(1, 2, 3, 4, 5, 6));
}

TRACED void waiting(const char *where)
{
	inner();
	await_test(where);
	STAY();
}

TRACED void around_waiting(void)
{
	waiting("waiting");
	STAY();
}

TRACED void slow(void)
{
	nap(400);
}

TRACED void around_slow(void)
{
	inner();
	slow();
	STAY();
}

TRACED void leave_program(void)
{
	nap(2);
	exit(7);
}

TRACED void *hot_loop(void *unused)
{
	for (long i = 0; i < count; i++)
		hot_empty();
	return unused;
}

/* Calls for that much CPU time, and says how often it called the function that is not hot. */
TRACED void hot_session(long milliseconds)
{
	clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
	long rounds = 0;

	for (count = 5000; clock() < end; rounds++)
		hot_loop(NULL);
	printf("%ld\n", rounds);
}

static void run_threads(long threads)
{
	pthread_t ids[threads];

	for (long i = 0; i < threads; i++)
		pthread_create(&ids[i], NULL, hot_loop, NULL);
	for (long i = 0; i < threads; i++)
		pthread_join(ids[i], NULL);
}

static void run_once(const char *what, long round)
{
	if (is(what, "nested"))
		outer();
	else if (is(what, "recurse"))
		printf("%ld\n", recurse(100));
	else if (is(what, "descend"))
		descend(100);
	else if (is(what, "tail"))
		printf("%ld\n", tail_first(round));
	else if (is(what, "ping"))
		printf("%ld\n", ping(999));
	else if (is(what, "longjmp"))
		jump_to(round % 2);
	else if (is(what, "mix"))
		mix_caller();
	else if (is(what, "waiting"))
		around_waiting();
	else if (is(what, "slow"))
		around_slow();
	else if (is(what, "exit"))
		leave_program();
	else
		abort();
}

/* Takes pairs of a scenario and a number. */
int main(int argc, char **argv)
{
	for (int i = 1; i + 1 < argc; i += 2) {
		long number = atol(argv[i + 1]);
		long long start = now_ns();

		if (is(argv[i], "await")) {
			await_test(argv[i + 1]);
		} else if (is(argv[i], "hot")) {
			count = number;
			hot_loop(NULL);
		} else if (is(argv[i], "plunge")) {
			printf("%ld\n", plunge(number));
		} else if (is(argv[i], "threads")) {
			run_threads(number);
		} else if (is(argv[i], "session")) {
			hot_session(number);
		} else {
			for (long round = 0; round < number; round++)
				run_once(argv[i], round);
		}
		fprintf(stderr, "%s took %lld\n", argv[i], now_ns() - start);
	}
	return 0;
}
