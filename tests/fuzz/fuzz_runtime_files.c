/* What is read from a target's file in case it is an interpreter, an allocator or a Go program. */
#include "modes/memory/allocators.h"
#include "modes/memory/go_program.h"
#include "runtimes/runtime.h"
#include "tests/fuzz/elf_input.h"
#include "tests/fuzz/fuzz.h"

#define RUNTIME_PART(kind, name) name##_ops.file_part,

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct file_part *const parts[] = { &allocator_part, &go_program_part,
						  RUNTIMES(RUNTIME_PART) };
	CLEANUP(binary_freep) struct binary *binary = elf_input_open(data, size);

	for (size_t i = 0; binary && i < ARRAY_SIZE(parts); i++) {
		struct error error;
		void *part = NULL;

		if (binary_is_compat(binary) && !parts[i]->reads_compat)
			continue;
		if (parts[i]->load(binary, &part, &error) == 0 && part)
			parts[i]->free(part);
	}
	return 0;
}
