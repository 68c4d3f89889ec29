/* Confines itself to a folder once it is loaded, as daemons do, and then works for ever. */
#include <stdio.h>
#include <unistd.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void confined(void)
{
	for (;;)
		sink++;
}

int main(int argc, char **argv)
{
	if (argc > 1 && chroot(argv[1]) < 0)
		return 1;
	puts("ready");
	fflush(stdout);
	confined();
}
