// SPDX-License-Identifier: MIT OR GPL-2.0
#include "bpf/runtimes/node.bpf.h"

RUNTIME_WALKER(node)
