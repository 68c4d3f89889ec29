/* Turns a place in JavaScript code into functions and lines, by the tables that V8 keeps. */
#pragma once

#include "runtimes/runtime.h"

/* As `name_place` of runtime_ops. */
void node_name_place(const struct description *code, uint32_t place, script_frame_list *out);
