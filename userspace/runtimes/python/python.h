/* CPython. bpf/runtimes/python.bpf.h walks its frames. */
#pragma once

#include "runtimes/runtime.h"

extern const struct runtime_ops python_ops;
