/* Work that is no one call. Each scenario prints how long it measured each of its spans to be. */
#include "calls.h"

#include <pthread.h>
#include <sys/wait.h>

static volatile long sink;

TRACED static void begin(long id, const char *name)
{
	sink = id + *name;
}

TRACED static int finish(long id, int status, int milliseconds)
{
	sink = id;
	if (milliseconds)
		nap(milliseconds);
	return status;
}

/* The id is in use again before this has returned. */
TRACED static int finish_and_reuse(long id, int status)
{
	begin(id, "again");
	nap(20);
	return status;
}

static long long began[8];

static void start(long id, const char *name)
{
	began[id] = now_ns();
	begin(id, name);
}

static void end(long id, const char *name, int status, int milliseconds)
{
	finish(id, status, milliseconds);
	printf("%s %lld\n", name, now_ns() - began[id]);
}

static void *end_elsewhere(void *unused)
{
	nap(10);
	end(3, "moved", 302, 0);
	return NULL;
}

static void *begin_only(void *unused)
{
	begin(0, "abandoned");
	return NULL;
}

static void in_thread(void *(*run)(void *))
{
	pthread_t thread;

	pthread_create(&thread, NULL, run, NULL);
	pthread_join(thread, NULL);
}

static void overlapping(void)
{
	start(1, "long");
	nap(10);
	start(2, "short");
	nap(10);
	end(1, "long", 200, 30);
	end(2, "short", 404, 0);
	start(3, "moved");
	in_thread(end_elsewhere);
}

static void without_ends(void)
{
	finish(0, 0, 0);
	begin(0, "replaced");
	start(0, "whole");
	in_thread(begin_only);
	end(0, "whole", 200, 10);
	if (fork() == 0) {
		begin(5, "orphaned");
		_exit(0);
	}
	wait(NULL);
}

int main(int argc, char **argv)
{
	const char *scenario = argc > 1 ? argv[1] : "";

	if (is(scenario, "overlapping")) {
		overlapping();
	} else if (is(scenario, "without-ends")) {
		without_ends();
	} else if (is(scenario, "reused")) {
		begin(1, "first");
		finish_and_reuse(1, 200);
		finish(1, 500, 20);
	} else if (is(scenario, "open")) {
		await_test("ready");
		begin(1, "stuck");
		await_test("begun");
		finish(1, 200, 0);
		await_test("finished");
	} else {
		for (int i = 0; i < 3000; i++) {
			begin(i % 2, i % 3 ? "get" : "set");
			finish(i % 2, i % 5 ? 200 : 500, 0);
		}
	}
	return 0;
}
