/*
 * Names the kernel that a HIP launch is given. Old compilers pass the address of its host stub.
 * Since clang 13 they pass that of a handle: a pointer to the stub, whose symbol is the kernel's
 * name.
 */
#pragma once

#include "target/address_space.h"

/* Demangled, for the caller to free; NULL unless a symbol is at exactly that address. */
char *hip_kernel_name(const struct address_space *space, uint64_t address);
