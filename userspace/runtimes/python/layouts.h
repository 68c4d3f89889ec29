/* Where each version of CPython keeps what the walker reads, on x86-64. */
#pragma once

#include "bpf/abi/events_python.h"

#include <stdint.h>

#define PYTHON_VERSIONS_KNOWN "3.11 to 3.13"

/* `version` is as in PY_VERSION_HEX. NULL if it is not known. */
const struct python_layout *python_layout_of(uint32_t version);
