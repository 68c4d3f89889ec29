/* One call that lasts until the program is ended, and keeps making short ones. */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

__attribute__((noinline, weak)) int tick(void)
{
	return usleep(1000) + 1;
}

__attribute__((noinline, weak)) void serve(void)
{
	puts("serving");
	fflush(stdout);
	while (tick())
		continue;
}

int main(void)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	serve();
	return 0;
}
