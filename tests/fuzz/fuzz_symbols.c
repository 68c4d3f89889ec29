#include "tests/fuzz/elf_input.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(binary_freep) struct binary *binary = elf_input_open(data, size);

	if (binary)
		exercise_symbols(binary);
	return 0;
}
