// SPDX-License-Identifier: MIT OR GPL-2.0
#include "bpf/runtimes/python.bpf.h"

RUNTIME_WALKER(python)
