/*
 * Once the test says so, one thread spins in a clean function while another looks at that call's
 * return address, and tells whether it was "kept" or "replaced". It can fork, though it never does.
 */
#include "calls.h"

#include <pthread.h>

extern char __executable_start[], etext[]; /* NOLINT: the linker's names */

static char **volatile stack_mark;
static volatile int is_spinning, may_return;

TRACED void spin(void)
{
	is_spinning = 1;
	while (!may_return)
		;
}

static void *call_spin(void *unused)
{
	/* The call's return address is the first word below this frame. */
	stack_mark = __builtin_alloca(16);
	spin();
	stack_mark = NULL;
	return unused;
}

int main(int argc, __attribute__((unused)) char **argv)
{
	pthread_t thread;
	int is_kept = 0;

	if (argc > 1)
		return fork();
	await_test("ready");
	pthread_create(&thread, NULL, call_spin, NULL);
	while (!is_spinning)
		nap(1);
	for (int i = 1; i <= 2; i++)
		is_kept |= stack_mark[-i] >= __executable_start && stack_mark[-i] < etext;
	may_return = 1;
	pthread_join(thread, NULL);
	puts(is_kept ? "kept" : "replaced");
	return 0;
}
