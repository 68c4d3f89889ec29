/* Where a Go program's file says that its heap profile will be. */
#pragma once

#include "objects/file_part.h"

/* Addresses are the file's. */
struct go_program {
	uint64_t entry, entry_offset; /* to tell where it is loaded */
	/* Where runtime.mbuckets is: in a stripped file, somewhere among the zeroed variables. */
	struct {
		uint64_t start, size;
	} lists[2];
	uint64_t rate; /* of runtime.MemProfileRate; 0 if that was not found */
};

/* A struct go_program; NULL for any other file. */
extern const struct file_part go_program_part;
