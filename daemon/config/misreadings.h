/*
 * Values that are valid, but that their author may have meant otherwise, such as 1M for a month.
 * They keep their meaning, and the daemon says how it read them.
 */
#pragma once

#include "base/error.h"

#include <stdbool.h>

/* Tells `notifier` how a valid `value` is read, if that may surprise. */
void misreadings_check(const char *key, const char *value, bool has_times,
		       const struct notifier *notifier);
