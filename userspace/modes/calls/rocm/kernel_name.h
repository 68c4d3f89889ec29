/*
 * Names the kernel that a HIP launch is given. Old compilers pass the address of its host stub.
 * Since clang 13 they pass that of a handle: a pointer to the stub, whose symbol is the kernel's
 * name.
 */
#pragma once

#include "modes/mode.h"

/* Has the names of newly mapped files read in the background, if they link the HIP runtime. */
void hip_read_names_ahead(const struct mode_host *host, const struct target_change *change);

/*
 * Demangled, for the caller to free; NULL unless a symbol is at exactly that address. Waits for the
 * file if it has not been read ahead by then.
 */
char *hip_kernel_name(const struct address_space *space, uint64_t address);
