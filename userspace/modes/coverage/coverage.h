/* Coverage mode: a probe on every chosen function or block, until its first hit. */
#pragma once

#include "modes/mode.h"

extern const struct mode_ops coverage_ops;
