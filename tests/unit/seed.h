/* Lets a unit test offer its inputs to a fuzzer. */
#pragma once

#include <stddef.h>

/* Keeps `data` as a seed of tests/fuzz/fuzz_TARGET.c, if TRACECTL_SEEDS names a folder for them. */
void unit_seed(const char *target, const void *data, size_t size);
