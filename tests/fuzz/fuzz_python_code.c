#include "base/alloc.h"
#include "base/cleanup.h"
#include "runtimes/python/code.h"
#include "tests/fuzz/fuzz.h"

/* The input is one piece, which is tried as each part. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(python_code_clear) struct python_code code = { 0 };
	AUTO_FREE struct event_python_code *piece = NULL;

	if (size < sizeof(*piece))
		return 0;
	piece = xmemdup(data, size);
	for (piece->part = 0; piece->part < PYTHON_PART_COUNT; piece->part++)
		python_code_add(&code, piece, size);
	python_code_memory(&code);
	for (uint32_t instruction = 0; instruction < 4096; instruction += 1 + instruction / 2)
		python_code_line(&code, instruction);
	return 0;
}
