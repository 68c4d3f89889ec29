/* Exceptions through traced functions: thrown, rethrown, through C, and by a thread's exit. */
#include "calls.h"

#include <map>
#include <pthread.h>
#include <sstream>
#include <stdexcept>
#include <string>

struct noisy {
	const char *name;
	~noisy()
	{
		printf("left %s\n", name);
	}
};

TRACED long work_clean(long value)
{
	for (long i = 0; i < value % 7; i++)
		STAY();
	return value * 3;
}

TRACED void work_throw(int round)
{
	noisy guard{ "throw" };

	if (work_clean(round) % 2)
		throw std::runtime_error("round " + std::to_string(round));
}

TRACED void work_rethrow(int round)
{
	try {
		work_throw(round);
	} catch (const std::exception &error) {
		printf("passing on %s\n", error.what());
		throw;
	}
	STAY();
}

TRACED int work_compare(const void *left, const void *right)
{
	if (*(const int *)left == *(const int *)right)
		throw std::logic_error("equal");
	return *(const int *)left - *(const int *)right;
}

TRACED void work_sort(int round)
{
	int pair[] = { 1, round % 2 };

	qsort(pair, 2, sizeof(*pair), work_compare);
	printf("sorted %d\n", pair[0]);
}

TRACED void work_catch(void (*work)(int), int round)
{
	try {
		work(round);
	} catch (const std::exception &error) {
		printf("caught %s\n", error.what());
	}
	nap(1);
}

TRACED void *work_thread(void *)
{
	noisy guard{ "thread" };

	pthread_exit(NULL);
}

static void use_the_library(int round)
{
	std::map<std::string, int> numbers;
	std::ostringstream text;

	text << "number " << round << ' ' << round * 0.5;
	numbers[text.str()] = round;
	try {
		printf("%d\n", std::stoi(round % 2 ? text.str() : "12"));
		printf("%s\n", text.str().substr(1000).c_str());
	} catch (const std::logic_error &error) {
		printf("%s: %s\n", numbers.begin()->first.c_str(), error.what());
	}
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 1 && is(argv[1], "linger")) {
		await_test("ready");
		try {
			work_throw(1);
		} catch (const std::exception &) {
			await_test("caught");
		}
		return 0;
	}
	for (int round = 0; round < 10; round++) {
		work_catch(work_rethrow, round);
		work_catch(work_sort, round);
		use_the_library(round);
	}
	pthread_create(&thread, NULL, work_thread, NULL);
	pthread_join(thread, NULL);
	return 0;
}
