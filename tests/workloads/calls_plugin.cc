/* For calls_host.c: every other call is left by an exception. */
#include <stdio.h>

extern "C" void host_relay(void (*callback)(int), int round);

static void throw_if_odd(int round)
{
	if (round % 2)
		throw round;
}

extern "C" void plugin_run(int rounds)
{
	int caught = 0;

	for (int round = 0; round < rounds; round++) {
		try {
			host_relay(throw_if_odd, round);
		} catch (int) {
			caught++;
		}
	}
	printf("caught %d\n", caught);
}
