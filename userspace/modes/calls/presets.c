#include "modes/calls/preset.h"

const struct call_preset *const call_presets[] = {
	NULL,
};
