#include "base/alloc.h"
#include "base/cleanup.h"
#include "runtimes/python/code.h"
#include "tests/fuzz/fuzz.h"

/* The input is one piece, which is tried as each part. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(description_clear) struct description code = { 0 };
	AUTO_FREE struct event_runtime_piece *piece = NULL;

	if (size < sizeof(*piece))
		return 0;
	piece = xmemdup(data, size);
	for (piece->part = 0; piece->part < PYTHON_PART_COUNT; piece->part++)
		description_add(&code, piece, size);
	free(description_text(&code.parts[PYTHON_NAME]));
	for (uint32_t instruction = 0; instruction < 4096; instruction += 1 + instruction / 2)
		python_code_line(&code, instruction);
	return 0;
}
