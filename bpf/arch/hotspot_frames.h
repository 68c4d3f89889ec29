/* How HotSpot lays out its frames, and what its generated code does to the stack. */
#pragma once

#ifdef __TARGET_ARCH_x86
#include "bpf/arch/x86/hotspot_frames.h"
#endif
