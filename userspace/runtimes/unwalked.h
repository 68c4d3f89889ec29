/* The runtimes that we know by their files' names, and have no walker for. */
#pragma once

#include "base/error.h"

/* If the file is one of those, says what its stacks lack and what to do about it. */
void unwalked_runtime_tell(const char *path, const struct notifier *notifier);
