#include "base/alloc.h"
#include "base/cleanup.h"
#include "probes/loader_cache.h"
#include "tests/fuzz/fuzz.h"

#include <limits.h>
#include <string.h>

static void check_entry(UNUSED void *context, const char *name, const char *path)
{
	if (strlen(name) > NAME_MAX || strlen(path) >= PATH_MAX)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *cache = xcalloc(size + 1, 1);

	memcpy(cache, data, size);
	loader_cache_visit(cache, size, check_entry, NULL);
	return 0;
}
