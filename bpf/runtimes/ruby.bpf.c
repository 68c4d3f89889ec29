// SPDX-License-Identifier: MIT OR GPL-2.0
#include "bpf/runtimes/ruby.bpf.h"

RUNTIME_WALKER(ruby)
