/* A function's parameters and results by DWARF, and the values that expressions make of them. */
#pragma once

#include "binary/symbols/lines.h"
#include "binary/values/object.h"
#include "binary/values/result.h"

#define SIGNATURE_MAX_PARAMETERS 64

struct parameter {
	const char *name;	    /* "" if it has none */
	Dwarf_Die declared, placed; /* an optimised copy of a function may place only some */
};

struct signature {
	struct function_entry entry;
	VEC(struct parameter) parameters;
	result_list results;
	bool is_variadic;
};

/*
 * False if the DWARF says nothing of the function that starts at `offset`. `lines` are those of
 * lines_load_with_parameters(). `types` starts zeroed, and serves for all functions of the file.
 */
bool signature_find(struct lines *lines, struct code *code, struct type_index *types,
		    uint64_t offset, struct signature *out);
void signature_clear(struct signature *signature);

/* As object_evaluate(), from the parameter or the result that is the expression's root. */
int signature_evaluate(struct signature *signature, const struct expression *expression,
		       enum value_use use, struct value_recipe *out, struct error *error);
