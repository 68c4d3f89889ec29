/* Finds code that changes to another stack by hand, as coroutine libraries do. */
#pragma once

#include "arch/x86/body.h"

/* Whether the function loads rsp with something that it did not take from rsp itself. */
bool body_switches_stack(const struct body *body);

/* An address in the file's code where that happens, or may; 0 if there is none. */
uint64_t image_find_stack_switch(const struct image *image);
