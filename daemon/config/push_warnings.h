/* What in a valid configuration keeps its pushes from being what their author expects. */
#pragma once

#include "daemon/config/config.h"

void push_warn(const struct config *config, const struct notifier *notifier);
