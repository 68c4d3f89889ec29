/* GPU mode: amdgpu's jobs, from the code that submitted them to the fences that ended them. */
#pragma once

#include "modes/mode.h"

extern const struct mode_ops gpu_ops;
