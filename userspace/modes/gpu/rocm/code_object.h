/* The kernels of a code object: an ELF file for the GPU, in a file or in a process. Untrusted. */
#pragma once

#include "base/idmap.h"

#include <stdbool.h>

#define CODE_OBJECT_MAX_SYMBOLS (1 << 20)
#define CODE_OBJECT_MAX_SEGMENTS 32
#define CODE_OBJECT_MAX_NAME 16384

/* Where the runtime says that it loaded one from. */
struct code_object_uri {
	char *path;
	uint64_t offset, size;
};

/* False unless it is a file:// URI. The caller frees the path. */
bool code_object_parse_uri(const char *text, struct code_object_uri *uri);

/* Set the first part, and leave the rest zero. */
struct code_object {
	int fd;
	uint64_t start, size; /* in `fd` */
	bool is_loaded;	      /* its segments are at their addresses, and not at their offsets */

	/* Private */
	struct {
		uint64_t address, offset, size;
	} segments[CODE_OBJECT_MAX_SEGMENTS];
	uint64_t strings, strings_size;
	struct idmap names; /* by address: one more than the place in the strings */
};

/* Reads its symbols. False if it is no code object, or is past the limits. */
bool code_object_read(struct code_object *object);
void code_object_clear(struct code_object *object);

/* The kernel's mangled name, if that is the symbol of a kernel's descriptor; or NULL. Free it. */
char *kernel_of_descriptor(const char *symbol);

/* The mangled name of the kernel whose descriptor is at that very address, or NULL. Free it. */
char *code_object_kernel(const struct code_object *object, uint64_t address);
