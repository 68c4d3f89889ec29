#include "runtimes/python/interpreter.h"
#include "tests/fuzz/elf_input.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(binary_freep) struct binary *binary = elf_input_open(data, size);

	if (!binary)
		return 0;
	exercise_symbols(binary);
	python_interpreter_read(binary, &(struct python_interpreter){ 0 });
	return 0;
}
