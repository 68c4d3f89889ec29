/* Where each version of CPython keeps what the walker reads, on x86-64. */
#pragma once

#include "bpf/abi/events_python.h"

#include <stdbool.h>
#include <stdint.h>

#define PYTHON_VERSIONS_KNOWN "3.10 to 3.15, or a free-threaded 3.13 or 3.14"

/* `version` is as in PY_VERSION_HEX. NULL if it is not known. */
const struct python_layout *python_layout_of(uint32_t version, bool is_free_threaded);
