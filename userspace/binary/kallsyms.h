/* The running kernel's symbols. Immutable once loaded. */
#pragma once

#include "base/cleanup.h"
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

struct kallsyms;

struct kernel_symbol {
	const char *name;
	const char *module; /* NULL in the kernel proper */
	uint64_t offset; /* from the start of the kernel's or the module's text: no address leaks */
};

/* `path` is /proc/kallsyms outside tests. -EACCES if it hides the addresses. */
int kallsyms_load(const char *path, struct kallsyms **out, struct error *error);
void kallsyms_free(struct kallsyms *kallsyms);
DEFINE_CLEANUP(struct kallsyms *, kallsyms_free)

/* The symbol's name is valid until the next call. */
bool kallsyms_find(struct kallsyms *kallsyms, uint64_t address, struct kernel_symbol *symbol);
