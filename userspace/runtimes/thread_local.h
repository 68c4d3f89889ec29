/* Finds an interpreter's thread-local variable, which may have no symbol. */
#pragma once

#include "binary/elf/binary.h"
#include "bpf/abi/thread_local.h"

/*
 * Of the first such variable that the `size` bytes of code at `function` use. Its `slot` is an
 * address of the ELF file, to which the caller adds where that is loaded.
 */
bool thread_local_find(struct binary *binary, uint64_t function, size_t size,
		       struct thread_local_place *out);
