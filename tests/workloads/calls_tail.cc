/*
 * Functions that do all their work in a tail call, in a program that throws and so gets no return
 * probes on them. Each call lasts NAP_MS.
 * With -DLIBRARY it is the library that the program needs.
 */
#include "calls.h"

#include <stdexcept>

#define NAP_MS 10

extern "C" {
long library_work(long value);
long library_entry(long value);
}

static inline long work_on(long value)
{
	nap(NAP_MS);
	if (value < 0)
		throw std::range_error("negative");
	return value + 1;
}

#ifdef LIBRARY

TRACED long library_work(long value)
{
	return work_on(value);
}

TRACED long library_entry(long value)
{
	return library_work(2 * value);
}

#else

struct worker {
	virtual long run(long value);
};

TRACED long worker::run(long value)
{
	return work_on(value);
}

extern "C" {

TRACED long work(long value)
{
	return work_on(value);
}

TRACED long other_work(long value)
{
	return work(value);
}

long (*table[])(long) = { work, other_work };

TRACED long by_jump(long value)
{
	return work(2 * value);
}

TRACED long by_plt(long value)
{
	return library_work(2 * value);
}

TRACED long by_virtual(long value, worker *worker)
{
	return worker->run(2 * value);
}

TRACED long by_table(long value)
{
	return table[value & 1](2 * value);
}

TRACED long by_relay(long value)
{
	return by_jump(value);
}

TRACED long by_pointer(long value)
{
	return work(2 * value);
}

/* Its one call serves traced and untraced functions alike. */
TRACED long dispatch(long (*function)(long), long value)
{
	long result = function(value);

	STAY();
	return result;
}

TRACED long round_of(const char *what, long value)
{
	static worker one;
	long sum = 0;

	if (is(what, "direct")) {
		sum += by_jump(value);
		sum += by_plt(value);
		sum += by_virtual(value, &one);
		sum += by_table(value);
	} else if (is(what, "relay")) {
		sum += by_relay(value);
	} else if (is(what, "pointer")) {
		sum += dispatch(by_pointer, value);
	} else if (is(what, "untraced")) {
		sum += dispatch(work, value);
	} else if (is(what, "library")) {
		sum += library_entry(value);
	} else if (is(what, "throw")) {
		try {
			sum += by_jump(-value);
		} catch (const std::range_error &) {
			sum--;
		}
	} else {
		abort();
	}
	STAY();
	return sum;
}
}

/* Takes pairs of a scenario and a number. Says how long each round took, and rests after it. */
int main(int argc, char **argv)
{
	for (int i = 1; i + 1 < argc; i += 2) {
		if (is(argv[i], "await"))
			await_test(argv[i + 1]);
		for (long round = 1; round <= atol(argv[i + 1]); round++) {
			long long start = now_ns();

			printf("%ld\n", round_of(argv[i], round));
			fprintf(stderr, "%s took %lld\n", argv[i], now_ns() - start);
			nap(NAP_MS);
		}
	}
	return 0;
}

#endif
