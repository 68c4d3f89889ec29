/* Sampling mode: a timer on every CPU takes the stack of whichever target is running there. */
#pragma once

#include "modes/mode.h"

extern const struct mode_ops sampling_ops;
