#include "objects/jit_map.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <string.h>

/* Where the text is cut into pieces must make no difference. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(jit_map_freep) struct jit_map *whole = jit_map_new();
	CLEANUP(jit_map_freep) struct jit_map *pieces = jit_map_new();
	const char *text = (const char *)data;

	if (!jit_map_append(whole, text, size))
		return 0;
	for (size_t i = 0; i < size; i++)
		jit_map_append(pieces, text + i, 1);
	for (uint64_t address = 0; address < 0x10000; address += 0x200)
		assert(strcmp(jit_map_find(whole, address) ?: "",
			      jit_map_find(pieces, address) ?: "") == 0);
	return 0;
}
