/* Calls the library of calls_relay.c when told to. Compiled as C++, it throws through it. */
#include "calls.h"

#ifdef __cplusplus
extern "C" void relay(void (*callback)(int), int round);

static void call_relay(void)
{
	try {
		relay([](int round) { throw round; }, 1);
	} catch (int) {
	}
}
#else
void relay(void (*callback)(int), int round);

static void ignore(int round)
{
	(void)round;
}

static void call_relay(void)
{
	relay(ignore, 1);
}
#endif

int main(void)
{
	await_test("ready");
	for (int i = 0; i < 10; i++)
		call_relay();
	puts("done");
	return 0;
}
