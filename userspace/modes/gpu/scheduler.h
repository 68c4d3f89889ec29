/* The half of GPU mode that follows amdgpu's jobs, from their submitters to their waiters. */
#pragma once

#include "modes/mode.h"

/* All but `needs` and `stack_offset`. Its create() gives -ENODEV without the driver or its BTF. */
extern const struct mode_ops scheduler_ops;
