/* Turns what the kernel has described of a JVM's code into frames. All of it is untrusted. */
#pragma once

#include "runtimes/runtime.h"

/* As runtime_ops.name_place. */
void hotspot_name_place(const struct description *code, uint32_t place, script_frame_list *out);
