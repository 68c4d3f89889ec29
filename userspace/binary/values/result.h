/*
 * Where a function's results are as it returns. DWARF has only their types, so this goes by the
 * calling conventions, and by the code where a compiler may have changed those. Private to binary/.
 */
#pragma once

#include "binary/values/location.h"

struct result {
	const char *name; /* "" unless Go's source names it */
	Dwarf_Die type;
	struct location location;
};

typedef VEC(struct result) result_list;

/* Only Go has more than one. */
void results_find(struct function_entry *function, result_list *out);

/* False if the compiler may have made a function that no longer returns it. */
bool result_is_kept(struct function_entry *function, const struct result *result);
