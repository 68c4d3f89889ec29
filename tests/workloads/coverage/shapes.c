/* Branches, a jump table and a loop, of which tally.c runs a part. */
#include "shapes.h"

static int twice(int number)
{
	return 2 * number;
}

static int halve(int number)
{
	return number / 2;
}

int classify(int number)
{
	int result = 0;

	switch (number) {
	case 0:
		result = 7;
		break;
	case 1:
		result = halve(number);
		/* fall through */
	case 2:
		result += twice(number);
		break;
	case 3:
		result = 11;
		break;
	case 4:
		result = 13;
		break;
	case 5:
		result = 17;
		break;
	default:
		result = -1;
	}
	return result;
}

int sum_to(int limit)
{
	int sum = 0;

	for (int i = 0; i < limit; i++) {
		if (i > 1000)
			return -1;
		sum += i;
	}
	return sum;
}

int never_called(int number)
{
	return halve(number) + 1;
}
