/*
 * moves_text HOW: puts a copy of its code in the code's place, as programs do to get huge pages.
 * It runs that under before() until a line comes, then changes one of the pages, and runs it under
 * after() until the input ends. Build it with -fno-toplevel-reorder.
 */
#include "burn.h"

#include <poll.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096
#ifndef UNIT
#define UNIT PAGE
#endif
#ifndef FRAME
#define FRAME 8
#endif
#define MOVABLE(alignment) KEPT __attribute__((section("movable"), aligned(alignment)))
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define CODE (PROT_READ | PROT_EXEC)

extern char _init[], etext[];

static void inner(void);

static MOVABLE(UNIT) void outer(void)
{
	char frame[FRAME];

	__asm__ volatile("" : : "r"(frame) : "memory");
	inner();
	NO_TAIL_CALL();
}

static MOVABLE(PAGE) void inner(void)
{
	spin(5000000);
}

static MOVABLE(UNIT) void end_of_movable(void)
{
}

static void check(int ok)
{
	if (!ok) {
		perror("moves_text");
		exit(1);
	}
}

static char *map(void *address, size_t size, int protection, int flags, int fd)
{
	char *result = mmap(address, size, protection, flags | (address ? MAP_FIXED : 0), fd, 0);

	check(result != MAP_FAILED);
	return result;
}

/* The memory is executable before the code is in it. */
static void overwrite(char *start, size_t size, int flags)
{
	void *copy = memcpy(malloc(size), start, size);

	memcpy(map(start, size, READ_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1),
	       copy, size);
	free(copy);
}

static void remap(char *start, size_t size)
{
	char *copy = map(NULL, size, READ_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1);

	memcpy(copy, start, size);
	check(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start);
	check(mprotect(start, size, CODE) == 0);
}

static void map_file(char *start, size_t size, int fd)
{
	check(ftruncate(fd, size) == 0);
	munmap(memcpy(map(NULL, size, READ_WRITE, MAP_SHARED, fd), start, size), size);
	map(start, size, CODE, MAP_PRIVATE, fd);
}

static void move(char *how)
{
	char *part = (char *)outer, *all = (char *)((uintptr_t)_init & -PAGE);
	size_t part_size = (char *)end_of_movable - part,
	       all_size = (etext - all + PAGE - 1) & -PAGE;

	if (strcmp(how, "anonymous") == 0)
		overwrite(part, part_size, 0);
	else if (strcmp(how, "huge") == 0)
		overwrite(part, part_size, MAP_HUGETLB);
	else if (strcmp(how, "mremap") == 0)
		remap(all, all_size);
	else if (strcmp(how, "memfd") == 0)
		map_file(all, all_size, memfd_create("text", 0));
	else /* a template for mkstemp() */
		map_file(part, part_size, mkstemp(how));
}

static inline __attribute__((always_inline)) void run_until_input(void)
{
	while (!poll(&(struct pollfd){ .events = POLLIN }, 1, 0))
		outer();
}

static KEPT void before(void)
{
	run_until_input();
}

static KEPT void after(void)
{
	run_until_input();
}

int main(int argc, char **argv)
{
	char *changed = (char *)inner;

	check(argc == 2);
	move(argv[1]);
	puts("ready");
	fflush(stdout);
	before();
	if (getchar() == EOF)
		return 0;
	check(mprotect(changed, PAGE, READ_WRITE) == 0);
	changed[PAGE - 1] ^= 1;
	check(mprotect(changed, PAGE, CODE) == 0);
	after();
	return 0;
}
