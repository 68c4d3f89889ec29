/* Memory mode: the heap and resident growth, by stack. */
#pragma once

#include "modes/mode.h"

extern const struct mode_ops memory_ops;
