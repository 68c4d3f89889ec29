/* What arg0, result and a parameter's name mean at each kind of probe. */
#pragma once

#include "modes/calls/value_plan.h"

#define SYSTEM_CALL_PATHS 2

/* Says how to read the expression there, or fails, naming what there is. */
int value_root_evaluate(const struct plan_subject *subject, const struct expression *expression,
			enum value_use use, struct value_recipe *out, struct error *error);

/* A bit for each argument of the system call that is the path of a file. */
unsigned int system_call_paths(const char *name);
