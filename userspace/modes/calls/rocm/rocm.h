/* The presets for AMD's compute stack, whose work on the device GPU mode cannot see. */
#pragma once

#include "modes/calls/preset.h"

extern const struct call_preset hip_preset, hsa_preset, roctx_preset;
