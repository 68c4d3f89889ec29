/* Serves requests until it is killed: leaf() is hottest, and called twice as often by often(). */
#include <unistd.h>

#define FUNCTION __attribute__((noinline)) void

static volatile unsigned long sink;

FUNCTION leaf(void);
FUNCTION often(void);
FUNCTION seldom(void);

FUNCTION leaf(void)
{
	for (int i = 0; i < 100000; i++)
		sink = sink * 3 + 1;
}

FUNCTION often(void)
{
	leaf();
	leaf();
	sink++;
}

FUNCTION seldom(void)
{
	leaf();
	sink++;
}

int main(void)
{
	for (;;) {
		often();
		seldom();
		usleep(500);
	}
}
