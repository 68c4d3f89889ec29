/* Tail calls that go round in circles, and leave them for a function that is not traced. */
#include <unistd.h>

#define NOINLINE __attribute__((noinline, weak))

int ping(int rounds), pong(int rounds), detour(int rounds);

NOINLINE int ping(int rounds)
{
	return rounds ? pong(rounds - 1) : getpid();
}

NOINLINE int pong(int rounds)
{
	return rounds ? ping(rounds - 1) : getpid();
}

NOINLINE int again(int rounds)
{
	return rounds ? detour(rounds - 1) : getpid();
}

NOINLINE int detour(int rounds)
{
	return again(rounds);
}

int main(void)
{
	/* Through pointers, so that where they return to is not known ahead. */
	int (*volatile first)(int) = ping, (*volatile second)(int) = again;

	first(3);
	second(1);
	return 0;
}
