/* A place in a mapped file, as one number. Its top two bits are 0, and are free for other uses. */
#pragma once

#include "objects/mapped_file.h"

#define PLACE_OFFSET_BITS 32
#define PLACE_MAX_OFFSET ((UINT64_C(1) << PLACE_OFFSET_BITS) - 1)

static inline uint64_t place_key(const struct mapped_file *file, uint64_t offset)
{
	return ((uint64_t)mapped_file_id(file) << PLACE_OFFSET_BITS | offset) << 2 >> 2;
}
