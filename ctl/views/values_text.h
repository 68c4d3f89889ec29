#pragma once

#include "trace/values.h"

/* An event's named values, each as ` name=value`. Allocates. */
char *values_text(struct trace_numbers values);
