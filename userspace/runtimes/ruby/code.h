/* Makes a frame out of the description of a Ruby function. */
#pragma once

#include "runtimes/runtime.h"

void ruby_name_place(const struct description *code, uint32_t place, script_frame_list *out);
