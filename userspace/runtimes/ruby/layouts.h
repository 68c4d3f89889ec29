/* The versions of CRuby that can be walked. */
#pragma once

#include "bpf/abi/events_ruby.h"

#include <stdint.h>

#define RUBY_VERSIONS_KNOWN "3.1 to 4.0"

/* NULL for another version. */
const struct ruby_layout *ruby_layout_of(uint32_t major, uint32_t minor);
