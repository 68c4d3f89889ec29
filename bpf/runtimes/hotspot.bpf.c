// SPDX-License-Identifier: MIT OR GPL-2.0
#include "bpf/runtimes/hotspot.bpf.h"

RUNTIME_WALKER(hotspot)
