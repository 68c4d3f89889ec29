/* With -DLIBRARY, a function that waits for a line. Without, a program that keeps calling it. */
#include <stdio.h>

int wait_for_line(void);

#ifdef LIBRARY
int wait_for_line(void)
{
	char line[16];

	puts("waiting");
	fflush(stdout);
	return fgets(line, sizeof(line), stdin) != NULL;
}
#else
int main(void)
{
	while (wait_for_line())
		continue;
	return 0;
}
#endif
