/*
 * A plain C program that loads a plugin, which at once throws through the program's own function.
 */
#include "calls.h"

#include <dlfcn.h>

TRACED void host_relay(void (*callback)(int), int round)
{
	callback(round);
	STAY();
}

static void ignore(int round)
{
	(void)round;
}

TRACED int host_run(const char *path)
{
	void *plugin = dlopen(path, RTLD_NOW);
	void (*run)(int) = plugin ? (void (*)(int))dlsym(plugin, "plugin_run") : NULL;

	if (!run)
		return 1;
	run(100);
	await_test("loaded");
	run(10);
	return 0;
}

int main(int argc, char **argv)
{
	int status;

	for (int round = 0; round < 10; round++)
		host_relay(ignore, round);
	await_test("plain");
	status = argc > 1 ? host_run(argv[1]) : 1;
	puts("done");
	return status;
}
