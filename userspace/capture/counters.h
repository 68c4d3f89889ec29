/*
 * Each target process's CPU time, memory, faults and context switches, as TRACE_COUNTER events. The
 * kernel measures them all when asked, and each one as it exits. Every capture has them, and drives
 * them as it does a mode.
 */
#pragma once

#include "modes/mode.h"

extern const struct mode_ops counters_ops;
