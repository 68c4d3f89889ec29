/*
 * Makes exactly the calls that it is told to. Each line of its input is a word and a number, and is
 * answered, when done, by the number of calls to tick() so far. A tick's first argument is its
 * index.
 *
 *   tick N    N calls of tick()         mix N     the same, every second one taking 300 us
 *   noise N   the same, with arguments that do not compress
 *   run N     a tick every N us, until the next line comes
 *   nap MS    one call of nap()         hold 0    answers from inside hold(), which waits for a
 * line doze MS   a nap that answers when it has begun crash 0   a second thread dies of SIGSEGV in
 * doomed() code 0    answers with a hash of the code of tick(), as this process sees it
 */
#include "burn.h"

#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile uint64_t sink;
static uint64_t ticks;

static void answer(uint64_t number)
{
	printf("%lu\n", number);
	fflush(stdout);
}

KEPT static void tick(uint64_t index, uint64_t us, uint64_t a, uint64_t b, uint64_t c, uint64_t d)
{
	if (us)
		usleep(us);
	sink = index + a + b + c + d;
}

KEPT static void nap(uint64_t ms, int announce)
{
	if (announce)
		answer(ticks);
	usleep(ms * 1000);
	sink = ms;
}

KEPT static void hold(void)
{
	char line[64];

	answer(ticks);
	sink = !fgets(line, sizeof(line), stdin);
}

KEPT static void doomed(volatile int *nowhere)
{
	*nowhere = 1;
}

KEPT static void *reckless(void *nowhere)
{
	doomed(nowhere);
	sink = 0;
	return NULL;
}

static uint64_t noise(void)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005 + 1442695040888963407;
	return state ^ state >> 32;
}

static uint64_t hash_code(void)
{
	const volatile uint8_t *code = (const volatile uint8_t *)tick;
	uint64_t hash = 0;

	for (int i = 0; i < 64; i++)
		hash = hash * 31 + code[i];
	return hash;
}

static void crash(void)
{
	pthread_t thread;

	prctl(PR_SET_DUMPABLE, 0); /* leaves no core file */
	pthread_create(&thread, NULL, reckless, NULL);
	pthread_join(thread, NULL);
}

static void obey(const char *word, uint64_t number)
{
	if (strcmp(word, "tick") == 0 || strcmp(word, "mix") == 0) {
		for (uint64_t i = 0; i < number; i++)
			tick(ticks++, *word == 'm' && i % 2 ? 300 : 0, 0, 0, 0, 0);
	} else if (strcmp(word, "noise") == 0) {
		while (number--)
			tick(ticks++, 0, noise(), noise(), noise(), noise());
	} else if (strcmp(word, "run") == 0) {
		while (poll(&(struct pollfd){ .events = POLLIN }, 1, 0) == 0)
			tick(ticks++, number, 0, 0, 0, 0);
	} else if (strcmp(word, "nap") == 0 || strcmp(word, "doze") == 0) {
		nap(number, *word == 'd');
	} else if (strcmp(word, "hold") == 0) {
		hold();
	} else if (strcmp(word, "crash") == 0) {
		crash();
	}
}

int main(void)
{
	char line[64], word[16];
	uint64_t number;

	/* Or a line could wait in our buffer, where poll() does not see it. */
	setvbuf(stdin, NULL, _IONBF, 0);
	while (fgets(line, sizeof(line), stdin) && sscanf(line, "%15s %lu", word, &number) == 2) {
		obey(word, number);
		answer(strcmp(word, "code") == 0 ? hash_code() : ticks);
	}
	return 0;
}
