/*
 * A program with USDT probes, some of them behind semaphores. It takes commands on its standard
 * input, or runs the one that is its argument.
 */
#include "calls.h"

#include <stdint.h>
#include <sys/wait.h>

#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#define SEMAPHORE(name) \
	volatile unsigned short shop_##name##_semaphore __attribute__((section(".probes")))

SEMAPHORE(order__start);
SEMAPHORE(order__done);
SEMAPHORE(kinds);
SEMAPHORE(places);
SEMAPHORE(tick);

void library_lookup(const char *name);

int global_count = -5;
long global_table[4] = { 10, 11, 12, 13 };

TRACED static void kinds(signed char tiny, unsigned short small, int number, uint64_t wide,
			 double real)
{
	STAP_PROBE6(shop, kinds, tiny, small, number, wide, -42, real);
}

TRACED static void places(const long *table, long index, const short *field)
{
	STAP_PROBE4(shop, places, global_count, global_table[2], table[index], field[3]);
}

/* Its first instruction is the probe's nop, so its own entry probe goes there too. */
TRACED static void tick(long number)
{
	STAP_PROBE1(shop, tick, number);
}

TRACED static void order(const char *item, int milliseconds)
{
	if (shop_order__start_semaphore)
		STAP_PROBE2(shop, order__start, item, milliseconds);
	nap(milliseconds);
	if (milliseconds > 5)
		STAP_PROBE1(shop, order__done, 1);
	else
		STAP_PROBE1(shop, order__done, 0);
	STAY();
}

static void orders(void)
{
	char item[8];

	order(strcpy(item, "tea"), 20);
	order(strcpy(item, "cake"), 1);
	library_lookup(strcpy(item, "price"));
}

static void run(const char *command)
{
	short fields[] = { 0, 1, 2, -3 };

	if (is(command, "orders")) {
		orders();
	} else if (is(command, "types")) {
		kinds(-3, 65535, -100000, UINT64_MAX, 2.5);
		places(global_table, 3, fields);
	} else if (is(command, "ticks")) {
		for (long i = 0; i < 1000; i++)
			tick(i);
	} else if (is(command, "fork") && fork() == 0) {
		orders();
		_exit(0);
	}
	wait(NULL);
}

int main(int argc, char **argv)
{
	char line[32];

	if (argc == 2) {
		run(argv[1]);
		return 0;
	}
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		run(line);
		printf("%d\n", shop_order__start_semaphore);
		fflush(stdout);
	}
	return 0;
}
