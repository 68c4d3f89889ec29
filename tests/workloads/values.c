/* Calls with parameters of every kind, and with values that tests/e2e/test_values.py knows. */
#include "calls.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>

enum colour {
	RED,
	GREEN = 5,
	BLUE = -2
};

struct counted {
	size_t len;
	const unsigned char *data;
};

struct pair {
	int first;
	long second;
};

struct request {
	char method[4]; /* it fills this, with no NUL */
	short status;
	unsigned is_secure : 1;
	int change : 5;
	double weight;
	float ratio;
	union {
		enum colour colour;
		int raw;
	};
	struct counted uri;
	struct pair pairs[3];
	const char **words;
	struct request *parent;
	void *opaque;
};

static volatile long sink;

TRACED static int scalars(signed char tiny, unsigned short small, double real, int number,
			  uint64_t wide, bool flag, enum colour colour, long seventh, int eighth)
{
	sink = tiny + small + (long)real + number + wide + flag + colour + seventh + eighth;
	return -number;
}

TRACED static struct request *handle(struct request *request, const char *name)
{
	sink = request->status + *name;
	request->status = 404;
	return request->parent;
}

TRACED static long by_value(struct pair pair, struct request whole, int after)
{
	return pair.first + pair.second + whole.status + after;
}

TRACED static void touch(int *address)
{
	sink = *address;
}

/* Its parameter lives in the frame even when it is optimised. */
TRACED static void escapes(int number)
{
	touch(&number);
	STAY();
}

TRACED static size_t text(const char *string, int length)
{
	return length < 0 ? 0 : strnlen(string, length);
}

TRACED static int fill(char *buffer)
{
	return sprintf(buffer, "filled, and more") - 10;
}

TRACED static void count_first(struct pair *pair)
{
	pair->first++;
}

/* It comes in a page of its own, which nothing maps before the callee reads it. */
#ifndef FAR
#define FAR (1 << 19)
#endif
static const char far_literal[2 * FAR] = { [FAR] = 'f', 'a', 'r' };

static void typed_calls(void)
{
	const char *words[] = { "zero", "one" };
	struct request parent = { .status = 301 };
	struct request request = {
		.method = { 'P', 'O', 'S', 'T' },
		.status = 200,
		.is_secure = 1,
		.change = -7,
		.weight = 2.5,
		.ratio = 0.25F,
		.colour = BLUE,
		.uri = { 6, (const unsigned char *)"/index.html" },
		.pairs[2] = { 11, 12 },
		.words = words,
		.parent = &parent,
		.opaque = &request.pairs[2],
	};
	static char buffer[32] = "stale";

	sink = scalars(-3, 65535, 1.5, -100000, UINT64_MAX, true, GREEN, -7, 8);
	sink = handle(&request, "first")->status;
	sink = by_value((struct pair){ -1, 1L << 33 }, request, 9);
	escapes(77);
	sink = fill(buffer);
	count_first(&request.pairs[2]);
}

static void odd_texts(void)
{
	char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char exact[257] = "", longer[2000] = "";
	char hostile[] = "\033[2J<script>\"\n\xff";
	char with_nul[] = "a\0b";

	munmap(page, 4096);
	text(memset(exact, 'e', 256), 256);
	text(memset(longer, 'l', 1999), 1999);
	text(hostile, 4);
	text(with_nul, 3);
	text(NULL, -1);
	text(page, -1);
	text(far_literal + FAR, 3);
}

TRACED static void command(const char *name, int slow)
{
	if (slow)
		nap(slow);
}

/* Value N comes N % 7 + 1 times, and the first and the last come once more, slowly. */
static void many(int values)
{
	char name[32];

	for (int round = 0; round < 7; round++) {
		for (int i = 0; i < values; i++) {
			sprintf(name, "value %d", i);
			if (round <= i % 7)
				command(name, 0);
		}
	}
	command(strcpy(name, "value 0"), 300);
	sprintf(name, "value %d", values - 1);
	command(name, 300);
}

TRACED static void hold(const char *reason)
{
	await_test(reason);
	STAY();
}

TRACED static void serve(const char *user, int milliseconds)
{
	command("inner", milliseconds);
	STAY();
}

int main(int argc, char **argv)
{
	if (argc == 3 && is(argv[1], "many")) {
		many((int)strtol(argv[2], NULL, 10));
	} else if (argc == 2 && is(argv[1], "texts")) {
		odd_texts();
	} else if (argc == 2 && is(argv[1], "hold")) {
		await_test("ready");
		hold(argv[1]);
	} else if (argc == 2 && is(argv[1], "serve")) {
		serve("ann", 10);
		serve("bob", 200);
		serve("ann", 1);
	} else {
		typed_calls();
	}
	return 0;
}
