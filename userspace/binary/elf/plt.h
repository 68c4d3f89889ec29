/* The stubs through which a file calls into others. Private to binary/. */
#pragma once

#include "binary/elf/elf_file.h"

enum plt_kind {
	PLT_HEADER, /* pushes the file's handle and goes to the loader */
	PLT_JUMP,   /* goes through `slot` */
	PLT_LAZY,   /* pushes an index and goes to the header; may first try `slot` */
	PLT_UNKNOWN,
};

struct plt_stub {
	enum plt_kind kind;
	uint32_t offset, size;
	uint64_t slot;	    /* its address in the GOT, or 0 */
	uint32_t pushed_at; /* the first byte at which the push has been done */
};

void plt_visit(const struct elf_file *file,
	       void (*visit)(void *context, const struct plt_stub *stub), void *context);
