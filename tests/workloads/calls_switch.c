/*
 * Coroutines that yield inside traced functions and change threads, and a handler on its own stack.
 */
#include "calls.h"

#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#define COROUTINES 3
#define STEPS 4
#define STACK_SIZE (64 * 1024)

static ucontext_t scheduler, coroutines[COROUTINES];
static int current;

TRACED void co_yield_now(void)
{
	swapcontext(&coroutines[current], &scheduler);
	STAY();
}

TRACED void co_step(int step)
{
	printf("coroutine %d, step %d\n", current, step);
	co_yield_now();
	STAY();
}

TRACED void co_body(void)
{
	for (int step = 0; step < STEPS; step++)
		co_step(step);
}

TRACED void co_resume(int which)
{
	current = which;
	swapcontext(&scheduler, &coroutines[which]);
	STAY();
}

static void *run_round(void *unused)
{
	for (int i = 0; i < COROUTINES; i++)
		co_resume(i);
	nap(5);
	return unused;
}

TRACED void co_in_handler(void)
{
	STAY();
}

static void handler(int signal)
{
	(void)signal;
	co_in_handler();
	STAY();
}

TRACED void co_interrupted(void)
{
	raise(SIGUSR1);
	nap(5);
}

/* The handler's stack is in the first thread's, so above this thread's own. */
static void *take_signal(void *stack)
{
	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = STACK_SIZE }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_ONSTACK },
		  NULL);
	co_interrupted();
	return NULL;
}

int main(void)
{
	char high_stacks[2][STACK_SIZE];
	pthread_t thread;

	for (int i = 0; i < COROUTINES; i++) {
		getcontext(&coroutines[i]);
		coroutines[i].uc_stack.ss_sp = i == 1 ? high_stacks[0] : malloc(STACK_SIZE);
		coroutines[i].uc_stack.ss_size = STACK_SIZE;
		coroutines[i].uc_link = &scheduler;
		makecontext(&coroutines[i], co_body, 0);
	}
	for (int round = 0; round <= STEPS; round++) {
		if (round % 2 == 0) {
			run_round(NULL);
			continue;
		}
		pthread_create(&thread, NULL, run_round, NULL);
		pthread_join(thread, NULL);
	}
	pthread_create(&thread, NULL, take_signal, high_stacks[1]);
	pthread_join(thread, NULL);
	puts("done");
	return 0;
}
