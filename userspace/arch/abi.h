/* The ARCH_ constants: what ELF files, the loader and libraries are like on this machine. */
#pragma once

#ifdef __TARGET_ARCH_x86
#include "arch/x86/abi.h"
#endif
