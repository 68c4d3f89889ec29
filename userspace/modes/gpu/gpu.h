/* GPU mode: the work of AMD's GPUs, and the code that asked for it. */
#pragma once

#include "modes/mode.h"

extern const struct mode_ops gpu_ops;
