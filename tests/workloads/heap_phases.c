/* Does what each line of input says to its heap, from a function of that name, and answers "done".
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEEP __attribute__((noinline))
#define CACHED 3000

static void *cache[CACHED];
static void *volatile sink;

/* In sizes for each of glibc's kinds of free list. */
KEEP static void fill(void)
{
	static const size_t sizes[] = { 24, 100, 500, 2000 };

	for (int i = 0; i < CACHED; i++)
		cache[i] = memset(malloc(sizes[i % 4]), 1, sizes[i % 4]);
}

KEEP static void empty(void)
{
	for (int i = 0; i < CACHED; i++)
		free(cache[i * 7 % CACHED]);
}

KEEP static void leak(void)
{
	for (int i = 0; i < 100; i++)
		sink = memset(malloc(1000), 2, 1000);
}

KEEP static void scratch(void)
{
	free(sink = malloc(50000));
	sink = NULL;
}

int main(void)
{
	char line[32];

	while (fgets(line, sizeof(line), stdin)) {
		if (strcmp(line, "fill\n") == 0)
			fill();
		else if (strcmp(line, "empty\n") == 0)
			empty();
		else if (strcmp(line, "leak\n") == 0)
			leak();
		else if (strcmp(line, "scratch\n") == 0)
			scratch();
		puts("done");
		fflush(stdout);
	}
	return 0;
}
