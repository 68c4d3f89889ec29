/* An allocator of a program's own, which never reuses anything. */
#include <stddef.h>
#include <string.h>

static char arena[32 << 20] __attribute__((aligned(4096)));
static size_t used;

void *memalign(size_t alignment, size_t size)
{
	char *start = arena + __atomic_fetch_add(&used, size + alignment, __ATOMIC_RELAXED);

	return start + -(size_t)start % alignment;
}

void *malloc(size_t size)
{
	return memalign(16, size);
}

void *calloc(size_t count, size_t size)
{
	return memalign(16, count * size);
}

void *realloc(void *old, size_t size)
{
	return old ? memmove(malloc(size), old, size) : malloc(size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
	return memalign(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
	return !(*block = memalign(alignment, size));
}

void free(void *block)
{
	(void)block;
}
