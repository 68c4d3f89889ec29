/* A code object, put together from the pieces that the kernel sends. They are untrusted. */
#pragma once

#include "base/vec.h"
#include "bpf/abi/events_python.h"

#include <stdbool.h>
#include <stdint.h>

/* A zeroed one is empty. */
struct python_code {
	char *name, *file; /* UTF-8; NULL until they have come */
	uint32_t first_line;
	VEC(uint8_t) lines; /* co_linetable, or its beginning */
};

/* The piece and its bytes are `size` long. One that it has already, or cannot use, is ignored. */
void python_code_add(struct python_code *code, const struct event_python_code *piece, size_t size);

/* The line of the instruction with this index, or 0. */
uint32_t python_code_line(const struct python_code *code, uint32_t instruction);

size_t python_code_memory(const struct python_code *code);
void python_code_clear(struct python_code *code);
