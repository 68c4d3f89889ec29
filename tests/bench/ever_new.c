/*
 * Runs one short process after another, each under a new name and in stacks that never come again.
 */
#include "base/clock.h"
#include "base/hash.h"

#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEPTH 32
#define LIFE_NS (20 * NS_PER_MS)

static volatile uint64_t sink;

/* Each bit of `path` chooses between two call sites. */
__attribute__((noinline)) static void descend(uint64_t path, int depth)
{
	if (!depth) {
		for (int i = 0; i < 20000; i++)
			sink += i;
	} else if (path & 1) {
		descend(path >> 1, depth - 1);
		sink += 1;
	} else {
		descend(path >> 1 ^ depth, depth - 1);
		sink ^= 2;
	}
}

static void live(uint64_t serial)
{
	uint64_t end_ns = clock_now() + LIFE_NS;
	char name[16];

	snprintf(name, sizeof(name), "new-%u", (unsigned int)serial);
	prctl(PR_SET_NAME, name);
	for (uint64_t now_ns; (now_ns = clock_now()) < end_ns;)
		descend(hash_u64(now_ns), DEPTH);
}

int main(void)
{
	for (uint64_t serial = 0;; serial++) {
		pid_t child = fork();

		if (child == 0) {
			live(serial);
			_exit(0);
		}
		if (child < 0 || waitpid(child, NULL, 0) < 0)
			return 1;
	}
}
