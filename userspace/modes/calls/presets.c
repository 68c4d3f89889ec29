#include "modes/calls/preset.h"

#include "modes/calls/rocm/rocm.h"

const struct call_preset *const call_presets[] = {
	&hip_preset,
	&hsa_preset,
	&roctx_preset,
	NULL,
};
