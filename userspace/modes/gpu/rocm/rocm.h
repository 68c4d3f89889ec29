/* The half of GPU mode that follows ROCm, whose queues go round the kernel's scheduler. */
#pragma once

#include "modes/mode.h"

/* All but `needs` and `stack_offset`. Its create() gives -ENODEV if there is no AMD GPU. */
extern const struct mode_ops rocm_ops;

/* For `tracectl doctor`. */
int rocm_support_check(struct error *error);
