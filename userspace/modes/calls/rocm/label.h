/* Making a call's label from what its arguments and its result are known to mean. */
#pragma once

#include "modes/calls/preset.h"

/* The size in bytes is `unit` times the product of one or two arguments, counted from 1. */
struct size_rule {
	const char *pattern; /* of the function's name; NULL ends a list */
	uint8_t first, second, unit;
};

struct status_name {
	uint32_t code;
	const char *name; /* NULL ends a list */
};

/* Appends to the label, after a comma if it has something already. */
PRINTF_LIKE(2, 3) void label_add(struct preset_call *call, const char *format, ...);

/* By the first rule that matches, if there is one and its arguments were caught. */
void label_add_size(struct preset_call *call, const struct size_rule *rules);

/* Nothing for a call that returned 0, or whose result was not seen. */
void label_add_status(struct preset_call *call, const struct status_name *names);

/* `patterns` ends with NULL. */
bool name_matches_any(const char *name, const char *const *patterns);
