/* Trace mode: times the calls of chosen functions. */
#pragma once

#include "modes/mode.h"

extern const struct mode_ops calls_ops;
