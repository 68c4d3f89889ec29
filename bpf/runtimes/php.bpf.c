// SPDX-License-Identifier: MIT OR GPL-2.0
#include "bpf/runtimes/php.bpf.h"

RUNTIME_WALKER(php)
