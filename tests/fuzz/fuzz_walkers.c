#include "base/cleanup.h"
#include "tests/fuzz/fuzz.h"
#include "tests/walkers/walkers.h"

/* The input is a saved walk, of any runtime. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(saved_walk_clear) struct saved_walk saved = { 0 };
	AUTO_FREE char *again = NULL;

	if (saved_walk_parse(&saved, data, size))
		free(walkers_run(&saved, &again));
	return 0;
}
