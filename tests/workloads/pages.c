/*
 * Does what each line of input says to its pages, from a function of that name, and answers "done".
 * Nothing here allocates from a heap, but for `hoard`.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define MIB (1 << 20)

static volatile char sink;
static char *kept;

static inline __attribute__((always_inline)) char *map(size_t size, int advice)
{
	char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	madvise(start, size, advice);
	return start;
}

static inline __attribute__((always_inline)) char *write_to(char *start, size_t size)
{
	for (size_t at = 0; at < size; at += getpagesize())
		((volatile char *)start)[at] = 1;
	return start;
}

static inline __attribute__((always_inline)) char *read_from(char *start, size_t size)
{
	for (size_t at = 0; at < size; at += getpagesize())
		sink = start[at];
	return start;
}

#define written(size) write_to(map(size, MADV_NOHUGEPAGE), size)

KEEP static void keep(void)
{
	kept = written(4 * MIB);
}

KEEP static void unmap_half(void)
{
	sink = munmap(written(2 * MIB), MIB);
}

KEEP static void discard(void)
{
	sink = madvise(written(MIB), MIB, MADV_DONTNEED);
}

KEEP static void remap(void)
{
	char *to = map(8 * MIB, MADV_NOHUGEPAGE) + 5 * getpagesize();

	sink = *(char *)mremap(written(3 * MIB), 3 * MIB, 6 * MIB, MREMAP_MAYMOVE | MREMAP_FIXED,
			       to);
}

KEEP static void only_read(void)
{
	read_from(map(MIB, MADV_NOHUGEPAGE), MIB);
}

KEEP static void read_then_write(void)
{
	write_to(read_from(map(MIB, MADV_NOHUGEPAGE), MIB), MIB);
}

/* After a fork, each page faults again although it is resident. */
KEEP static void rewrite(void)
{
	if (fork() == 0)
		_exit(0);
	while (wait(NULL) > 0)
		continue;
	write_to(kept, 4 * MIB);
}

KEEP static void map_file(void)
{
	char *place = map(4 * MIB, MADV_NOHUGEPAGE);

	place += -(size_t)place % MIB + MIB;
	read_from(mmap(place, MIB, PROT_READ, MAP_SHARED | MAP_FIXED, open("data", O_RDONLY), 0),
		  MIB);
}

KEEP static void huge(void)
{
	char *start = map(10 * MIB, MADV_HUGEPAGE);

	write_to(start + -(size_t)start % (2 * MIB), 8 * MIB);
}

KEEP static void hoard(void)
{
	for (;;)
		sink = *write_to(malloc(MIB), MIB);
}

int main(void)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} actions[] = {
		{ "keep\n", keep },	      { "unmap_half\n", unmap_half },
		{ "discard\n", discard },     { "remap\n", remap },
		{ "only_read\n", only_read }, { "read_then_write\n", read_then_write },
		{ "rewrite\n", rewrite },     { "map_file\n", map_file },
		{ "huge\n", huge },	      { "hoard\n", hoard },
	};
	char line[32];

	while (fgets(line, sizeof(line), stdin)) {
		for (size_t i = 0; i < sizeof(actions) / sizeof(*actions); i++)
			if (strcmp(line, actions[i].name) == 0)
				actions[i].run();
		puts("done");
		fflush(stdout);
	}
	return 0;
}
