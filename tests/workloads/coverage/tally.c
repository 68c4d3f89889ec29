/* With shapes.c, a program for comparing with gcov. Its arguments are cases to run. */
#include "shapes.h"

#include <stdio.h>
#include <stdlib.h>

static void finish(int total)
{
	printf("%d\n", total);
	if (total >= 0)
		exit(0);
	puts("negative");
}

int main(int argc, char **argv)
{
	int total = sum_to(10);

	for (int i = 1; i < argc; i++)
		total += classify((int)strtol(argv[i], NULL, 10));
	if (argc > 100)
		total = never_called(total);
	finish(total);
	puts("not reached");
	return 1;
}
