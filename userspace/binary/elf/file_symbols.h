/* Looks up a few symbols of a file, data among them, without keeping its tables. */
#pragma once

#include "binary/elf/binary.h"

/* Both are 0 if the file does not define it. */
struct file_symbol {
	uint64_t address, size;
};

/* Fills in one for each name. The full table is only read for what the dynamic one lacks. */
void file_symbols_find(struct binary *binary, const char *const *names, size_t count,
		       struct file_symbol *out);

/* The 8 bytes at an address of the file; 0 if it lacks them. */
uint64_t file_word_at(const struct binary *binary, uint64_t address);
