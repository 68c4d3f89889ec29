/* Results that an optimiser may drop. `used` would forbid that, so these are only not inlined. */
#include <stdio.h>

#define ALONE __attribute__((noinline))

static volatile int ten = 10;

ALONE static int ignored(int number)
{
	printf("ignored %d\n", number);
	return 2 * number + 1;
}

ALONE static int constant(int number)
{
	printf("constant %d\n", number);
	return 42;
}

ALONE static int wanted(int number)
{
	printf("wanted %d\n", number);
	return number + 3;
}

ALONE static int by_pointer(int number)
{
	printf("by pointer %d\n", number);
	return number + 4;
}

ALONE int exported(int number);

int exported(int number)
{
	printf("exported %d\n", number);
	return number + 5;
}

int main(void)
{
	int (*volatile pointer)(int) = by_pointer;

	ignored(ten);
	printf("%d\n", constant(ten));
	printf("%d\n", wanted(ten));
	pointer(ten);
	exported(ten);
	return 0;
}
