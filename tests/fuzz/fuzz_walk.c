/*
 * The input is a shipped stack, and every address is somewhere in libc, which has every kind of
 * rule.
 */
#include "base/alloc.h"
#include "stacks/walk.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>

#define LIBC_SIZE (2 << 20)

static bool find_in_libc(void *context, uint64_t address, struct unwind_table **table,
			 uint64_t *offset)
{
	*table = context;
	*offset = address % LIBC_SIZE;
	return address < STACK_INTERRUPTED;
}

static struct unwind_table *libc_table(void)
{
	AUTO_CLOSE int fd = open("/lib/x86_64-linux-gnu/libc.so.6", O_RDONLY | O_CLOEXEC);
	CLEANUP(binary_freep) struct binary *binary = NULL;
	struct unwind_table *table;
	struct error error;

	if (binary_open(fd, NULL, NULL, &binary, &error) < 0 ||
	    unwind_table_load(binary, &table, &error) < 0)
		abort();
	return table;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE struct stack_rest *rest = xmemdup(data, size);
	static struct unwind_table *table;
	struct walk_frames frames;

	table = table ?: libc_table();
	frames.count = 0;
	if (walk_finish(rest, size, &(struct walk_code){ .find = find_in_libc, .context = table },
			&frames) == TRACE_WHOLE &&
	    !frames.count)
		abort();
	return 0;
}
