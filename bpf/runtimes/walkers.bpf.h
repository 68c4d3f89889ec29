/* Every walker, for what compiles its own copies: the sleepers' object, and tests/walkers. */
#pragma once

#include "bpf/runtimes/hotspot.bpf.h"
#include "bpf/runtimes/node.bpf.h"
#include "bpf/runtimes/php.bpf.h"
#include "bpf/runtimes/python.bpf.h"
#include "bpf/runtimes/ruby.bpf.h"
