/* Tells whether a file still holds the code that was read from it. Any thread may call. */
#pragma once

#include "binary/code/code.h"

uint32_t code_checksum(const struct code *code);

/* Of what the file now has in the same places. It waits for the file. */
uint32_t code_checksum_in_file(const struct code *code, int fd);
